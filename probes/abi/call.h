#pragma once

#include "probes/abi/pool.h"

namespace utracefs::agent {

/// A return probe's instance: the data of one call in flight. The saved arguments follow it.
///
/// Control flow never depends on one, so losing it costs only a miss.
struct Call {
  std::uint32_t next;  ///< The thread's next older call.
  std::uint32_t pool;
  std::uint64_t stack_slot;  ///< Where the call's return address is.
  std::uint32_t object;
  std::uint32_t depth;  ///< How many probed functions reached this one by tail calls.

  std::uint64_t* saved() { return reinterpret_cast<std::uint64_t*>(this + 1); }
};

/// The part of the data region that holds pools, with every offset checked.
class PoolArea {
 public:
  /// No list of calls is followed further than this.
  static constexpr std::uint32_t kMaxWalk = 1U << 16;

  PoolArea() = default;
  PoolArea(std::uint8_t* memory, std::uint32_t size) : memory_(memory), size_(size) {}

  /// Null for 0, and for an offset at which no call can be.
  Call* call(std::uint32_t offset) const {
    const bool valid = offset != 0 && offset % 8 == 0 && offset < size_ - sizeof(Call);
    return valid ? reinterpret_cast<Call*>(memory_ + offset) : nullptr;
  }
  std::uint32_t offset_of(const Call* call) const {
    return static_cast<std::uint32_t>(reinterpret_cast<const std::uint8_t*>(call) - memory_);
  }

  /// Null if the pool is empty.
  Call* take(std::uint32_t pool_offset, std::uint32_t cpu) const {
    Pool::Shape shape{};
    if (!read_shape(pool_offset, shape)) return nullptr;
    const Pool pool(memory_ + pool_offset, shape);
    const Pool::Object object = pool.pop(cpu);
    if (object == 0) return nullptr;
    auto* call = reinterpret_cast<Call*>(pool.address(object));
    call->pool = pool_offset;
    call->object = object;
    return call;
  }

  /// False if the call or its pool has been overwritten.
  bool give_back(const Call& call, std::uint32_t cpu) const {
    const std::uint32_t pool_offset = call.pool;
    const Pool::Object object = call.object;
    Pool::Shape shape{};
    return read_shape(pool_offset, shape) && object - 1 < shape.objects &&
           Pool(memory_ + pool_offset, shape).push(cpu, object);
  }

 private:
  bool read_shape(std::uint32_t offset, Pool::Shape& shape) const {
    if (offset % 64 != 0 || offset >= size_) return false;
    const std::uint64_t word =
        __atomic_load_n(reinterpret_cast<const std::uint64_t*>(memory_ + offset), __ATOMIC_RELAXED);
    shape = __builtin_bit_cast(Pool::Shape, word);
    return shape.valid() && shape.size() <= size_ - offset;
  }

  std::uint8_t* memory_ = nullptr;
  std::uint32_t size_ = 0;
};

}  // namespace utracefs::agent
