#include <utility>

#include "fs/files/catalog.h"
#include "fs/synthetic/synthetic_command.h"
#include "fs/synthetic/synthetic_definition.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

class SyntheticCommands final : public CommandRunner {
 public:
  SyntheticCommands(Registry& registry, ErrorLog& log, Arming& arming)
      : registry_(registry), log_(log), arming_(arming) {}

  Job<Result<void>> run(Request& request, std::string_view line) override {
    line = trim_front(line);
    if (!skip_prefix(line, "!")) return finished(define_synthetic_event(registry_, log_, line));
    const Event* event = registry_.find(kSyntheticGroup, cut(line, " \t").head);
    if (event == nullptr || event->kind() != Event::Kind::kSynthetic)
      return finished(Error{ENOENT, {}});
    return arming_.remove(request, event->definitions());
  }

  void on_refused(std::string_view command) override { log_.name_hidden_bytes(command); }

 private:
  Registry& registry_;
  ErrorLog& log_;
  Arming& arming_;
};

class SyntheticEventsFile final : public CommandFile {
 public:
  SyntheticEventsFile(Registry& registry, ErrorLog& log, Arming& arming)
      : registry_(registry), log_(log), arming_(arming) {}

  Job<Result<std::string>> read(Request& request) override {
    Model::Events events;
    for (Event* event : registry_.events()) {
      if (event->kind() == Event::Kind::kSynthetic) events.push_back(event->shared_from_this());
    }
    return lines_of(request, std::move(events),
                    [](const auto& event) { return synthetic_line(*event) + '\n'; });
  }

  Job<Result<void>> truncate(Request& request) override {
    return arming_.remove_all(request, Event::Kind::kSynthetic);
  }

  std::unique_ptr<CommandRunner> runner(pid_t /*writer*/) override {
    return std::make_unique<SyntheticCommands>(registry_, log_, arming_);
  }

 private:
  Registry& registry_;
  ErrorLog& log_;
  Arming& arming_;
};

}  // namespace

void add_synthetic_files(Layout& layout, Registry& registry, ErrorLog& log, Arming& arming) {
  layout.root.add<SyntheticEventsFile>("synthetic_events", std::ref(registry), std::ref(log),
                                       std::ref(arming));
  layout.readme +=
      "\nSynthetic events, which the actions of histograms emit\n"
      "  In dynamic_events: s:[synthetic/]<event> <field> [<field>]\n"
      "  echo 'wait u64 usecs; char name[]' >> synthetic_events\n"
      "  echo 'blame u64 usecs; long[] stack' >> synthetic_events\n";
}

}  // namespace utracefs::fs
