#include "fs/synthetic/synthetic_definition.h"

#include <memory>
#include <utility>

#include "fs/synthetic/synthetic_command.h"
#include "fs/synthetic/synthetic_event.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

class SyntheticDefinition final : public Definition {
 public:
  std::string text() const override {
    return "s:" + event().group() + '/' + synthetic_line(event());
  }
};

Result<void> register_synthetic(Registry& registry, const Result<SyntheticCommand>& command) {
  UTRACEFS_TRY(command);
  if (registry.find(kSyntheticGroup, command->name) != nullptr) {
    return command->error("Event already exists", command->name, EEXIST);
  }
  Result<EventFormat> format = parse_synthetic_fields(*command);
  UTRACEFS_TRY(format);
  return registry.add(std::make_shared<SyntheticEvent>(command->name, *std::move(format)),
                      std::make_unique<SyntheticDefinition>());
}

Result<void> define_or_log(Registry& registry, ErrorLog& log, std::string_view line,
                           Result<SyntheticCommand> (*parse)(std::string_view)) {
  line = trim_front(line);
  Result<void> result = register_synthetic(registry, parse(line));
  if (!result && !result.error().message.empty()) {
    log.add("synthetic_events", result.error().message, line,
            static_cast<std::size_t>(result.error().column));
  }
  return result;
}

}  // namespace

Result<void> define_synthetic_event(Registry& registry, ErrorLog& log, std::string_view line) {
  return define_or_log(registry, log, line, parse_synthetic_command);
}

Result<void> define_dynamic_synthetic_event(Registry& registry, ErrorLog& log,
                                            std::string_view line) {
  return define_or_log(registry, log, line, parse_dynamic_synthetic_command);
}

std::string synthetic_line(const Event& event) {
  return event.name() + '\t' + synthetic_fields_text(event.format());
}

}  // namespace utracefs::fs
