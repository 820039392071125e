#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fs/core/arming.h"
#include "fs/core/instance.h"
#include "fs/core/task_table.h"
#include "fs/event/registry.h"
#include "fs/tree/node.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// How many directories `instances/` can have.
inline constexpr std::size_t kMaxInstances = 256;

/// All that the files show and change, with the engine behind it.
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

  /// By name. The top directory's is empty.
  using Instances = std::map<std::string, std::shared_ptr<Instance>, std::less<>>;
  using Wake = std::function<void()>;

  static Result<std::unique_ptr<Tracer>> create(Loop& loop);
  ~Tracer();

  Loop& loop() const { return loop_; }
  probes::Engine& engine() const { return *engine_; }
  Registry& registry() { return registry_; }
  /// Under the lock.
  TaskTable& tasks() { return tasks_; }
  /// From any thread, with or without the lock.
  const probes::SymbolMap& symbols() const { return *symbols_; }

  Instance& top() const { return *instances_.begin()->second; }
  const Instances& instances() const { return instances_; }
  Result<void> add_instance(std::string_view name);
  /// Disables its events. Calls the engine.
  void remove_instance(Instance& instance, Done done);

  /// The room that all buffers together may have: half of the machine's memory.
  static std::size_t buffer_limit_kilobytes();
  /// Fails with ENOMEM, and says why in `error_log`, if that much more would pass the limit.
  Result<void> check_buffer_growth(std::size_t kilobytes) const;

  /// Has the next apply() look at the event.
  void note_change(Event& event) { arming_.note_change(event); }
  /// Arms and disarms probes to match the EventFiles. Calls the engine.
  ///
  /// An event that cannot be armed is left disabled, the reason goes to `error_log`, and `done`
  /// gets the error. By then other requests may have run, and removed what is not held or pinned.
  void apply(Done done) { arming_.apply(std::move(done)); }
  /// `utracefs/async`.
  bool& async() { return arming_.async; }

  /// Removes the definitions in order, up to the first whose event is busy: that is EBUSY. Calls
  /// the engine.
  void remove(std::span<Definition* const> definitions, Done done);
  /// Removes all that `owner` has of one kind, or of all kinds, or none if one is busy. Calls the
  /// engine.
  void remove_all(std::optional<Event::Kind> kind, Done done, const Owner* owner = nullptr);

  /// The hits of its probes that made no record. Calls the engine.
  std::uint64_t misses(const Event& event);

  /// Calls `wake` on the strand, if it still exists, after the next wake_readers(). Under the lock.
  void wait_for_records(std::weak_ptr<Wake> wake);
  /// Says that there may be more to read. Under the lock, on any thread.
  void wake_readers();

 private:
  explicit Tracer(Loop& loop);
  void forget_traces_of(const Event& event);

  Loop& loop_;
  std::mutex mutex_;
  int lock_depth_ = 0;
  Registry registry_;
  TaskTable tasks_;
  Arming arming_{*this};
  Instances instances_;
  std::vector<std::weak_ptr<Wake>> readers_;
  std::unique_ptr<probes::HitConsumer> recorder_;
  std::unique_ptr<probes::Engine> engine_;
  const probes::SymbolMap* symbols_ = nullptr;
};

}  // namespace utracefs::fs
