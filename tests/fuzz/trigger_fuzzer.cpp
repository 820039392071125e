// Each line is a command, which its first byte sends to one of the `trigger` files or to
// `synthetic_events`. Records flow after each one, and every file is read. In the end, with all
// triggers gone, no event may still be held or pinned.
#include <array>

#include "fs/filter/event_filter.h"
#include "fs/text/scan.h"
#include "tests/unit/sample_model.h"

namespace {

namespace fs = utracefs::fs;

constexpr std::array<const char*, 3> kEvents = {"begin", "end", "made"};
constexpr std::size_t kMostLines = 8;

void run_line(fs::sample::Bench& bench, std::string_view line) {
  const auto text = fs::query_text(line.substr(1));
  if (!text) return;
  const char* event = line[0] == 'b' ? "begin" : line[0] == 'e' ? "end" : "made";
  if (line[0] == 's') {
    static_cast<void>(bench.define_synthetic(*text));
  } else if (*text == ">") {
    bench.truncate_triggers(event);
  } else {
    bench.trigger(event, *text);
  }
}

void remove_further_events(fs::Model& model) {
  std::vector<fs::Definition*> further;
  for (const auto& definition : model.registry().definitions()) {
    const fs::Event& event = definition->event();
    fs::EventFile* file = model.top().find_file(event);
    if (file != nullptr && (file->held() || file->pinned() || file->wants_stack())) std::abort();
    if (event.kind() != fs::Event::Kind::kSynthetic) continue;
    if (event.name() == "made") continue;
    if (file != nullptr) file->set_enabled(false);
    further.push_back(definition.get());
  }
  model.publish_changes();
  if (model.top().has_tracing_triggers() || model.remove(further).size() != further.size())
    std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static fs::sample::Bench bench;
  static const std::array<fs::sample::Item, 3> kItems{
      {{0, ""}, {0x1001, "apple"}, {~std::uint64_t{0}, std::string(300, 'x')}}};

  auto lines = fs::split({reinterpret_cast<const char*>(data), size}, '\n');
  lines.resize(std::min(lines.size(), kMostLines));
  std::uint64_t time = 0;
  for (const std::string_view line : lines) {
    if (line.empty()) continue;
    run_line(bench, line);
    for (const fs::sample::Item& item : kItems) {
      bench.hit("begin", item, time += 1500);
      bench.hit("end", item, time += 1500);
    }
  }
  for (const char* event : kEvents) {
    bench.triggers(event);
    bench.hist(event);
  }
  bench.reset();
  remove_further_events(bench.model());
  return 0;
}
