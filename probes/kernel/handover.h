#pragma once

#include <cstdint>
#include <map>
#include <utility>

namespace utracefs::probes::kernel {

/// Picks one record of each hit while events move from an old instance to a new one.
///
/// Removing an event makes the kernel empty every instance in which it was ever enabled, and count
/// nothing. So the events that stay move out first. For a while both instances record each hit, the
/// old one first, each with a time of its own. Hits up to the cut are taken from the old one, and
/// later hits from the new. The work is in a hit whose two records lie on either side of the cut.
class Handover {
 public:
  /// A thread, and an event's type. An idle thread is told by its CPU.
  using Key = std::pair<std::int32_t, std::uint16_t>;

  /// From here on, each record in the old instance has its twin in the new.
  std::uint64_t twinned_from = UINT64_MAX;
  /// At least a grace period later.
  std::uint64_t cut = UINT64_MAX;
  /// By then the old instance has all records from before the cut.
  std::uint64_t end = UINT64_MAX;

  /// Call these two for all records, in time order.
  bool takes_old(Key key, std::uint64_t time) {
    if (time > cut) return false;
    if (time > twinned_from) ++twins_to_come_[key];
    return true;
  }
  bool takes_new(Key key, std::uint64_t time) {
    const auto awaited = twins_to_come_.find(key);
    if (awaited == twins_to_come_.end()) return time > cut;
    if (--awaited->second == 0) twins_to_come_.erase(awaited);
    return false;
  }

 private:
  std::map<Key, std::uint32_t> twins_to_come_;
};

}  // namespace utracefs::probes::kernel
