#include "fs/trigger/trigger_command.h"

#include <algorithm>
#include <array>

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

constexpr std::array<std::string_view, 9> kTriggerNames = {
    "traceon",       "traceoff",    "snapshot",     "stacktrace", "enable_event",
    "disable_event", "enable_hist", "disable_hist", "hist",
};

}  // namespace

std::string_view trigger_name(TriggerKind kind) {
  return kTriggerNames.at(static_cast<std::size_t>(kind));
}

std::string trigger_names() {
  std::string names;
  for (const std::string_view name : kTriggerNames) names.append(" ").append(name);
  return names;
}

bool has_target(TriggerKind kind) {
  return kind >= TriggerKind::kEnableEvent && kind <= TriggerKind::kDisableHist;
}

Result<TriggerCommand> parse_trigger_command(std::string_view text) {
  TriggerCommand command;
  text = trim_front(text);
  command.removes = skip_prefix(text, "!");
  const auto [name, tail] = cut(text, ": \t");
  const auto* known = std::ranges::find(kTriggerNames, name);
  if (known == kTriggerNames.end()) return Error{};
  command.kind = static_cast<TriggerKind>(known - kTriggerNames.begin());
  std::string_view rest = trim_front(tail.value_or(""));
  if (command.kind == TriggerKind::kHist) {
    command.hist_parameters = rest;
    return command;
  }

  std::optional<std::string_view> count;
  if (has_target(command.kind) || (!rest.empty() && is_digit(rest[0]))) {
    const auto [arguments, condition] = cut(rest, " \t");
    rest = trim_front(condition.value_or(""));
    count = arguments;
    if (has_target(command.kind)) {
      const auto [group, after_group] = cut(arguments, ":");
      if (!after_group) return Error{};
      const auto [event, after_event] = cut(*after_group, ":");
      command.group = group;
      command.event = event;
      count = after_event;
    }
  }
  // A trigger is removed by its name and target alone, so its listed line does that too.
  if (command.removes) return command;

  if (count) {
    const auto number = parse_unsigned(cut(*count, ":").head);
    if (!number) return Error{};
    command.count = *number;
  }
  if (!rest.empty()) {
    const auto [keyword, filter] = cut(rest, " \t");
    if (keyword != "if" || !filter) return Error{};
    command.filter = filter;
  }
  return command;
}

}  // namespace utracefs::fs
