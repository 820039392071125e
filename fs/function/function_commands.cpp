#include "fs/function/function_commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "fs/function/function_set.h"
#include "probes/base/text.h"

namespace utracefs::fs {

/// Has the commands let go of their events when the instance goes, as triggers do.
class FunctionCommands::Hook final : public RecordHook {
 public:
  explicit Hook(std::shared_ptr<FunctionCommands> owner) : owner_(std::move(owner)) {}

  void on_record(const Record& /*record*/) override {}  // the event's records bypass its files
  void clear() override { owner_->commands_.clear(); }
  bool keeps_instance() const override { return false; }

 private:
  std::shared_ptr<FunctionCommands> owner_;
};

Result<void> FunctionCommands::edit(const FunctionWord& word, const FunctionModules& modules) {
  const std::string text = (word.removes ? "!" : "") + word.command.value_or("");
  const Result<TriggerCommand> parsed = parse_trigger_command(text);
  if (!parsed || parsed->filter || parsed->kind > TriggerKind::kDisableEvent) {
    return Error{EINVAL,
                 "A function's command is traceon, traceoff, stacktrace, snapshot, "
                 "enable_event:GROUP:EVENT or disable_event:GROUP:EVENT, and perhaps :COUNT"};
  }
  const bool names_event = has_target(parsed->kind);
  Action action = {parsed->kind, std::ranges::count(text, ':') > (names_event ? 2 : 0), nullptr};
  if (names_event) {
    Event* const event = instance_.registry().find(parsed->group, parsed->event);
    if (event == nullptr || event->kind() == Event::Kind::kBuiltin) {
      return Error{EINVAL, "The function's command names no event"};
    }
    action.target = &instance_.file(*event);
  }
  return word.removes ? remove(word.pattern, action) : add(word.pattern, action, *parsed, modules);
}

Result<void> FunctionCommands::add(const FunctionPattern& pattern, Action action,
                                   const TriggerCommand& parsed, const FunctionModules& modules) {
  std::map<std::shared_ptr<const Function>, std::set<std::string>> matches;
  for (const auto& module : modules) {
    pattern.for_each_match(*module, [&](const auto& function, const FunctionName& name) {
      matches[function].insert(name.symbol);
    });
  }
  if (matches.empty()) return no_function_matches(pattern, modules);
  std::erase_if(matches, [&](const auto& match) {
    const auto [first, last] = commands_.equal_range(match.first->address);
    return std::any_of(first, last, [&](const auto& each) { return each.second.action == action; });
  });
  if (matches.empty()) return Error{EINVAL, "The function has that command already"};
  if (commands_.size() + matches.size() > kMaxCommands) {
    return Error{ENOSPC, fmt::format("Functions may have at most {} commands", kMaxCommands)};
  }
  if (action.kind == TriggerKind::kSnapshot) UTRACEFS_TRY(instance_.allocate_snapshot());
  EventFile& file = instance_.file(Builtin::kFunction);
  if (!file.hook) file.hook = std::make_unique<Hook>(shared_from_this());
  for (auto& [function, symbols] : matches) {
    commands_.emplace(function->address, Command{function, std::move(symbols), action,
                                                 Trigger(file, parsed, {}, action.target)});
  }
  return {};
}

Result<void> FunctionCommands::remove(const FunctionPattern& pattern, Action action) {
  bool has_action = false;
  bool has_matched = false;
  for (auto& [address, command] : commands_) {
    if (command.action != action) continue;
    has_action = true;
    for (const FunctionName& name : command.function->names) {
      if (pattern.matches(name) && command.symbols.erase(name.symbol) != 0) has_matched = true;
    }
  }
  std::erase_if(commands_, [](const auto& each) { return each.second.symbols.empty(); });
  if (has_matched) return {};
  return Error{has_action ? EINVAL : ENODEV,
               "The function has no such command. To remove one that has a count, give any count"};
}

std::string FunctionCommands::text() const {
  std::string text;
  for (const auto& [address, command] : commands_) {
    for (const std::string& symbol : command.symbols) {
      text += printable(symbol) + ':' + command.trigger.text();
    }
  }
  return text;
}

void FunctionCommands::on_entry(const FunctionCall& call, const Record& record) {
  const auto [first, last] = commands_.equal_range(call.function);
  for (auto& [address, command] : std::ranges::subrange(first, last)) {
    command.trigger.on_record(record);
  }
}

}  // namespace utracefs::fs
