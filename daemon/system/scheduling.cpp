#include "daemon/system/scheduling.h"

#include <linux/sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace utracefs::cli {
namespace {

/// The first version of sched_attr, which glibc declares only from 2.41.
struct SchedulingAttributes {
  std::uint32_t size;
  std::uint32_t policy;
  std::uint64_t flags;
  std::int32_t nice;
  std::uint32_t priority;
  std::uint64_t runtime_ns;
  std::uint64_t deadline_ns;
  std::uint64_t period_ns;
};

constexpr std::uint64_t kShortestSliceNs = 100'000;

}  // namespace

void ask_for_short_time_slices() {
  SchedulingAttributes attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  // The flag would take from later threads a policy or a priority that the user has given.
  if (attributes.policy != SCHED_NORMAL || attributes.nice < 0) return;
  attributes.flags = SCHED_FLAG_RESET_ON_FORK;
  attributes.runtime_ns = kShortestSliceNs;
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace utracefs::cli
