#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fs/model/drain_lock.h"
#include "fs/model/hit_source.h"
#include "fs/model/instance.h"
#include "fs/model/registry.h"
#include "fs/model/task_table.h"
#include "probes/async/thread_checker.h"

namespace utracefs::fs {

/// How many directories `instances/` can have.
inline constexpr std::size_t kMaxInstances = 256;

/// The events, instances and buffers of one mount. It knows no engine and no file.
///
/// Two threads use it. The strand serves users, and the drain stores hits, which may be seconds
/// old. So the strand changes what the drain sees in one of two ways: with an action in hit order,
/// which never waits, or under the DrainLock once the earlier hits have been delivered.
class Model {
 public:
  /// By name. The top directory's is empty.
  using Instances = std::map<std::string, std::shared_ptr<Instance>, std::less<>>;
  using Events = std::vector<std::shared_ptr<Event>>;

  /// `source` must have run or dropped every action before this is destroyed.
  Model(HitSource& source, std::uint32_t cpu_count);
  ~Model();
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  DrainLock& lock() { return lock_; }
  std::uint32_t cpu_count() const { return cpu_count_; }
  /// From any thread.
  const probes::SymbolMap& symbols() const { return source_.symbols(); }
  Registry& registry() {
    strand_.check();
    return registry_;
  }
  TaskTable& tasks() {
    lock_.assert_held();
    return tasks_;
  }

  Instance& top() const { return *instances_.begin()->second; }
  const Instances& instances() const { return instances_; }
  /// These two need the DrainLock. A removal disables the instance's events.
  Result<void> add_instance(std::string_view name);
  Result<void> remove_instance(Instance& instance);

  /// The room that all buffers together may have: half of the machine's memory.
  static std::size_t buffer_limit_kilobytes();
  /// Fails with ENOMEM, and says why in `error_log`, if that much more would pass the limit.
  Result<void> check_buffer_growth(std::size_t kilobytes) const;

  /// Returns at once. `action` runs under the DrainLock, between the hits made so far and the rest.
  void in_hit_order(std::function<void()> action);
  /// Hands the drain all changes to EventFiles since the last call, as one action, and returns
  /// their events. Call it before any other request can run.
  Events publish_changes();

  /// Removes the definitions in order, up to the first whose event is busy, and returns them. The
  /// names are free at once. Keep the definitions for as long as a hit may refer to them.
  DefinitionList remove(std::span<Definition* const> definitions);

  /// Called on the strand when an event or an instance has gone.
  std::function<void()> on_removal = [] {};
  /// Called, on any thread, by the first announce_records() after an expect_records().
  std::function<void()> on_records = [] {};
  /// Under the DrainLock.
  void expect_records() { expects_records_ = true; }
  /// Says that there may be more to read. Under the DrainLock.
  void announce_records();

 private:
  friend class EventFile;
  friend class Instance;

  struct Change {
    std::shared_ptr<Event> event;
    std::shared_ptr<EventFile> file;
    std::optional<bool> enabled;
    bool is_active = false;
  };

  void note_change(EventFile& file, std::optional<bool> enabled);
  static void deliver(const Change& change);
  void make_instance(std::string_view name);

  HitSource& source_;
  std::uint32_t cpu_count_;
  ThreadChecker strand_;
  DrainLock lock_;
  Registry registry_;
  TaskTable tasks_;
  Instances instances_;
  std::vector<Change> changes_;
  bool expects_records_ = false;
};

}  // namespace utracefs::fs
