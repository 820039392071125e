// Each line is a command, which its first byte sends to one of the `trigger` files or to
// `synthetic_events`. Records flow after each one, and every file is read. In the end, with all
// triggers gone, no event may still be held or pinned.
// sources: probes/engine/*.cpp probes/engine/*/*.cpp probes/arch/x86_64/*.cpp
// sources: probes/code/*.cpp
#include <array>

#include "fs/filter/event_filter.h"
#include "fs/text/scan.h"
#include "tests/unit/sample_tracer.h"

namespace {

namespace fs = utracefs::fs;

constexpr std::array<const char*, 3> kEvents = {"begin", "end", "made"};
constexpr std::size_t kMostLines = 8;

void run_line(fs::sample::Queries& queries, std::string_view line) {
  const auto text = fs::query_text(line.substr(1));
  if (!text) return;
  if (line[0] == 's') {
    static_cast<void>(fs::define_synthetic_event(queries.tracer(), *text));
    return;
  }
  fs::TriggerList& list = queries.triggers(line[0] == 'b'   ? "begin"
                                           : line[0] == 'e' ? "end"
                                                            : "made");
  if (*text == ">") {
    list.truncate();
  } else {
    static_cast<void>(list.run(*text));
  }
}

void remove_further_events(fs::Tracer& tracer) {
  std::vector<fs::Definition*> further;
  for (const auto& definition : tracer.registry().definitions()) {
    const fs::Event& event = definition->event();
    const fs::EventFile* file = tracer.top().find_file(event);
    if (file != nullptr && (file->held() || file->pinned() || file->wants_stack())) std::abort();
    if (event.kind() == fs::Event::Kind::kSynthetic && event.name() != "made") {
      further.push_back(definition.get());
    }
  }
  for (fs::Definition* definition : further)
    tracer.top().file(definition->event()).set_enabled(false);
  tracer.remove(further, [](const utracefs::Result<void>& removed) {
    if (!removed) std::abort();
  });
  tracer.apply([](const utracefs::Result<void>&) {});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static fs::sample::Queries queries;
  static const std::array<fs::sample::Item, 3> kItems{
      {{0, ""}, {0x1001, "apple"}, {~std::uint64_t{0}, std::string(300, 'x')}}};

  auto lines = fs::split({reinterpret_cast<const char*>(data), size}, '\n');
  lines.resize(std::min(lines.size(), kMostLines));
  std::uint64_t time = 0;
  for (const std::string_view line : lines) {
    if (line.empty()) continue;
    run_line(queries, line);
    for (const fs::sample::Item& item : kItems) {
      queries.hit("begin", item, time += 1500);
      queries.hit("end", item, time += 1500);
    }
  }
  for (const char* event : kEvents) {
    queries.triggers(event).triggers_text();
    queries.triggers(event).histograms_text();
  }
  queries.reset();
  remove_further_events(queries.tracer());
  return 0;
}
