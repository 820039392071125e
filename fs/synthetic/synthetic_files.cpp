#include "fs/synthetic/synthetic_files.h"

#include <utility>

#include "fs/synthetic/synthetic_command.h"
#include "fs/synthetic/synthetic_event.h"
#include "fs/text/scan.h"
#include "fs/tree/command_file.h"

namespace utracefs::fs {
namespace {

std::string synthetic_line(const Event& event) {
  return event.name() + '\t' + synthetic_fields_text(event.format());
}

class SyntheticDefinition final : public Definition {
 public:
  std::string text() const override {
    return "s:" + event().group() + '/' + synthetic_line(event());
  }
};

Result<void> register_synthetic(Tracer& tracer, const Result<SyntheticCommand>& command) {
  UTRACEFS_TRY(command);
  if (tracer.registry().find(kSyntheticGroup, command->name) != nullptr) {
    return command->error("Event already exists", command->name, EEXIST);
  }
  Result<EventFormat> format = parse_synthetic_fields(*command);
  UTRACEFS_TRY(format);
  return tracer.registry().add(std::make_shared<SyntheticEvent>(command->name, *std::move(format)),
                               std::make_unique<SyntheticDefinition>());
}

Result<void> define_or_log(Tracer& tracer, std::string_view line,
                           Result<SyntheticCommand> (*parse)(std::string_view)) {
  line = trim_front(line);
  Result<void> result = register_synthetic(tracer, parse(line));
  if (!result && !result.error().message.empty()) {
    tracer.top().error_log().add("synthetic_events", result.error().message, line,
                                 static_cast<std::size_t>(result.error().column));
  }
  return result;
}

class SyntheticEventsFile final : public CommandFile {
 public:
  explicit SyntheticEventsFile(Tracer& tracer) : tracer_(tracer) {}

  Result<std::string> read() override {
    std::string text;
    for (const Event* event : tracer_.registry().events()) {
      if (event->kind() == Event::Kind::kSynthetic) text += synthetic_line(*event) + '\n';
    }
    return text;
  }

  void truncate(Done done) override {
    tracer_.remove_all(Event::Kind::kSynthetic, std::move(done));
  }

 protected:
  void run(std::string_view line, Done done) override {
    line = trim_front(line);
    if (!skip_prefix(line, "!")) {
      done(define_synthetic_event(tracer_, line));
      return;
    }
    const Event* event = tracer_.registry().find(kSyntheticGroup, cut(line, " \t").head);
    if (event == nullptr || event->kind() != Event::Kind::kSynthetic) {
      done(Error{ENOENT, {}});
      return;
    }
    const std::vector<Definition*> definitions = event->definitions();
    tracer_.remove(definitions, std::move(done));
  }

 private:
  Tracer& tracer_;
};

}  // namespace

Result<void> define_synthetic_event(Tracer& tracer, std::string_view line) {
  return define_or_log(tracer, line, parse_synthetic_command);
}

void add_synthetic_files(Layout& layout, Tracer& tracer) {
  layout.root.add<SyntheticEventsFile>("synthetic_events");
  layout.define_synthetic = [&tracer](std::string_view line) {
    return define_or_log(tracer, line, parse_dynamic_synthetic_command);
  };
  layout.readme +=
      "\nSynthetic events, which the actions of histograms emit\n"
      "  In dynamic_events: s:[synthetic/]<event> <field> [<field>]\n"
      "  echo 'wait u64 usecs; char name[]' >> synthetic_events\n"
      "  echo 'blame u64 usecs; long[] stack' >> synthetic_events\n";
}

}  // namespace utracefs::fs
