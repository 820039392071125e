#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "probes/hit.h"

namespace utracefs::probes {

/// Says which of a probe's hits its consumer needs to see, and has the targets count the others.
///
/// Each hit is either delivered or counted, never both. Any hit may be delivered after all, so the
/// consumer must do the same with one as it does with a count. A thread's first hit with each key
/// always is, which keeps new keys in time order.
struct Sieve {
  static constexpr std::size_t kMaxParts = 8;
  /// Of all parts together.
  static constexpr std::size_t kMaxKeys = 8;
  static constexpr std::size_t kMaxSums = 8;

  /// An integer in Hit::data, widened to 64 bits; or Hit::cpu.
  struct Value {
    std::uint16_t at = 0;
    std::uint8_t size = 8;
    bool is_signed = false;
    bool is_cpu = false;
  };
  struct Test {
    enum class Kind : std::uint8_t {
      kInRange,  ///< `low` <= value <= `low` + `span`, modulo 2^64.
      kAnyBit,   ///< Of those in `low`.
      kUnknown,  ///< Only the consumer can tell, so the hit is delivered.
    };

    Kind kind = Kind::kUnknown;
    Value value;
    std::uint64_t low = 0;
    std::uint64_t span = 0;
    /// The test to go on with if it fails, and if it holds. Always a later one. Just past the last
    /// test the condition is met, and beyond that it is not.
    std::array<std::size_t, 2> next{};
  };
  /// An empty one is always met.
  using Condition = std::vector<Test>;

  struct Key {
    enum class Scale : std::uint8_t {
      kPlain,
      kLog2,     ///< Rounded up. That of 0 is 0.
      kBuckets,  ///< Rounded down to a multiple of `width`.
    };

    Value value;
    Scale scale = Scale::kPlain;
    std::uint64_t width = 1;
  };
  /// Hits that meet the condition are told apart by the keys, and add to the sums.
  struct Part {
    Condition condition;
    std::vector<Key> keys;
    std::vector<Value> sums;
  };

  /// Hits of one thread that agree in all keys. The numbers are the target's word.
  struct Count {
    const Task* task;
    std::uint64_t hits;   ///< While the thread runs, a hit and its sums can come in two Counts.
    std::uint32_t parts;  ///< A bit for each part whose condition they met.
    std::span<const std::uint64_t> keys;  ///< Of those parts, in order, as are the sums.
    std::span<const std::uint64_t> sums;
  };

  /// A hit that meets any of these is delivered.
  std::vector<Condition> wanted;
  std::vector<Part> parts;
  /// Called as a HitConsumer is. A flush includes all that was counted before it. Calls can go on
  /// for a while after the sieve is replaced, or its probe reclaimed.
  std::function<void(const Count&)> on_count;
};

}  // namespace utracefs::probes
