#pragma once

#include <cstdint>
#include <map>
#include <tuple>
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
  /// A thread, an event's type, and the kind of interrupt that the thread is in. An idle thread is
  /// told by its CPU. The records of one key never nest, so each new one follows its old twin.
  using Key = std::tuple<std::int32_t, std::uint16_t, std::uint8_t>;

  /// At least a grace period after the new instance has begun to record.
  std::uint64_t cut = UINT64_MAX;
  /// By then the old instance has all records from before the cut.
  std::uint64_t end = UINT64_MAX;

  /// Call these two for all records, in time order.
  bool takes_old(Key key, std::uint64_t time) {
    const bool takes = time <= cut;
    twin_is_taken_[key] = takes;
    return takes;
  }
  bool takes_new(Key key, std::uint64_t time) {
    return !std::exchange(twin_is_taken_[key], false) && time > cut;
  }

 private:
  std::map<Key, bool> twin_is_taken_;
};

}  // namespace utracefs::probes::kernel
