#pragma once

#include <unistd.h>

#include <atomic>
#include <vector>

#include "probes/kernel/event.h"
#include "probes/kernel/tasks.h"

namespace utracefs::probes::kernel {

/// Hands each of the kernel's records to whoever wanted it when it was made: a probe's as a Hit,
/// and a static event's as it is. It drops those of the daemon's own work. For the drain.
class Dispatcher {
 public:
  Dispatcher(HitConsumer& consumer, Tasks& tasks)
      : consumer_(consumer), tasks_(tasks), unreported_(cpu_count()) {}

  /// `made` is the record's own time, which may be before its place in the timeline.
  void dispatch(const Event& event, RawRecord record, std::uint64_t made);
  /// The loss is laid to the next record from that CPU, since the kernel does not say whose it was.
  void count_lost(std::uint32_t cpu, std::uint64_t count) {
    if (count == 0) return;
    unreported_[cpu] += count;
    lost_ += count;
  }
  /// For any thread.
  std::uint64_t lost() const { return lost_; }

 private:
  bool is_own_work(const Event& event, const RawRecord& record);
  void make_hit(const Event& event, const RawRecord& record, const Outlet& outlet,
                const UprobeSite* site);

  HitConsumer& consumer_;
  Tasks& tasks_;
  pid_t own_pid_ = ::getpid();
  std::vector<std::uint8_t> data_;
  std::vector<std::uint64_t> unreported_;  ///< By CPU.
  std::atomic<std::uint64_t> lost_ = 0;
};

}  // namespace utracefs::probes::kernel
