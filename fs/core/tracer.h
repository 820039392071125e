#pragma once

#include <span>
#include <string_view>

#include "fs/core/instance.h"
#include "fs/core/task_table.h"
#include "fs/event/registry.h"
#include "fs/tree/node.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// All that the files show and change.
///
/// The strand makes every change but those that records cause. One lock, which the drain takes
/// once for each batch of hits, guards whatever the drain touches.
class Tracer {
 public:
  /// Delivers the hits made so far and then keeps the drain out. For the strand; may be nested.
  /// Nothing that calls the engine may be used while one exists.
  class Lock {
   public:
    explicit Lock(Tracer& tracer);
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

   private:
    Tracer& tracer_;
  };

  Registry& registry();
  Instance& top();
  /// Under the lock.
  TaskTable& tasks();
  /// From any thread, with or without the lock.
  const probes::SymbolMap& symbols() const;

  /// Arms and disarms probes to match the EventFiles. Calls the engine.
  ///
  /// An event that cannot be armed is left disabled, the reason goes to `error_log`, and `done`
  /// gets the error. By then other requests may have run, and removed what is not held or pinned.
  void apply(Done done);

  /// Removes the definitions in order, up to the first whose event is busy: that is EBUSY. Calls
  /// the engine.
  void remove(std::span<Definition* const> definitions, Done done);
  /// Removes every definition of one kind, or none if one is busy. Calls the engine.
  void remove_all(Event::Kind kind, Done done);
};

}  // namespace utracefs::fs
