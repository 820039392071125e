#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "fs/function/entry_listener.h"
#include "fs/function/function_word.h"
#include "fs/trigger/trigger.h"

namespace utracefs::fs {

/// The commands in one instance's `set_ftrace_filter`, such as `main:traceoff:1`. Each is a trigger
/// on a function's entry. Change it on the strand, under the DrainLock.
class FunctionCommands final : public EntryListener,
                               public std::enable_shared_from_this<FunctionCommands> {
 public:
  static constexpr std::size_t kMaxCommands = 65536;

  explicit FunctionCommands(Instance& instance) : instance_(instance) {}

  /// Adds or removes the command of `word` on all functions that match.
  Result<void> edit(const FunctionWord& word, const FunctionModules& modules);

  bool empty() const { return commands_.empty(); }
  /// The lines that `set_ftrace_filter` shows.
  std::string text() const;
  /// Calls `visit` with the function of each command, and whether that needs its stack.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& [address, command] : commands_) {
      visit(command.function, command.action.kind == TriggerKind::kStackTrace);
    }
  }

  void on_entry(const FunctionCall& call, const Record& record) override;

 private:
  class Hook;

  /// As in Linux, a command with a count is another one than the same without.
  struct Action {
    TriggerKind kind;
    bool has_count;
    EventFile* target;

    friend bool operator==(const Action&, const Action&) = default;
  };

  struct Command {
    std::shared_ptr<const Function> function;
    std::set<std::string> symbols;  ///< The function's names that were matched.
    Action action;
    Trigger trigger;
  };

  Result<void> add(const FunctionPattern& pattern, Action action, const TriggerCommand& parsed,
                   const FunctionModules& modules);
  Result<void> remove(const FunctionPattern& pattern, Action action);

  Instance& instance_;
  std::multimap<std::uint64_t, Command> commands_;  ///< By the function's address.
};

}  // namespace utracefs::fs
