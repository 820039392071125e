#pragma once

#include "probes/abi/layout.h"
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

  /// One of the pool's calls, in use or not, for any `number`. Null if it has been overwritten.
  Call* nth_call(std::uint32_t pool_offset, std::uint32_t number) const {
    Pool::Shape shape{};
    if (!read_shape(pool_offset, shape) || shape.objects == 0) return nullptr;
    const Pool pool(memory_ + pool_offset, shape);
    return reinterpret_cast<Call*>(pool.address(number % shape.objects + 1));
  }

  bool is_closed(std::uint32_t pool_offset) const {
    Pool::Shape shape{};
    return read_shape(pool_offset, shape) && Pool(memory_ + pool_offset, shape).is_closed();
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

/// The calls in flight on stacks that are no thread's own, such as a fiber's. Any thread may see
/// them return, so they are found by their stack slot. Whoever takes one out owns it.
class ParkedCalls {
 public:
  ParkedCalls(Data& data, PoolArea pools) : data_(data), pools_(pools) {}

  bool ever_used() const { return data_.has_parked_calls.load(std::memory_order_relaxed) != 0; }

  /// False if there is no room.
  bool park(const Call& call) const {
    if (!ever_used()) data_.has_parked_calls = 1;
    Space* const spaces = spaces_for(call.stack_slot);
    for (std::uint32_t i = 0; i < kChoices; ++i) {
      std::uint32_t free = spaces[i].load(std::memory_order_relaxed);
      if (free == 0 && spaces[i].compare_exchange_strong(free, pools_.offset_of(&call)))
        return true;
    }
    return false;
  }

  /// Takes out a call at `stack_slot` that `accept` holds for, or returns null.
  template <typename Accept>
  Call* take(std::uint64_t stack_slot, Accept accept) const {
    const auto matches = [&](const Call& call) {
      return call.stack_slot == stack_slot && accept(call);
    };
    Space* const spaces = spaces_for(stack_slot);
    for (std::uint32_t i = 0; i < kChoices; ++i) {
      if (Call* const call = take_from(spaces[i], matches)) return call;
    }
    return nullptr;
  }

  /// A fiber that was dropped never returns, and would keep a removed probe's pool for good.
  void give_back_to_closed_pools() const {
    const auto is_stranded = [this](const Call& call) { return pools_.is_closed(call.pool); };
    if (!ever_used()) return;
    for (Space& space : data_.parked_calls) {
      if (const Call* const call = take_from(space, is_stranded)) pools_.give_back(*call, 0);
    }
  }

 private:
  using Space = std::atomic<std::uint32_t>;
  static constexpr std::uint32_t kChoices = 16;

  Space* spaces_for(std::uint64_t stack_slot) const {
    const std::uint64_t hash = stack_slot * 0x9e3779b97f4a7c15 >> 40;
    return &data_.parked_calls[hash % (kParkingSpaces / kChoices) * kChoices];
  }

  template <typename Accept>
  Call* take_from(Space& space, Accept accept) const {
    std::uint32_t offset = space.load(std::memory_order_acquire);  // pairs with park
    Call* const call = pools_.call(offset);
    if (call == nullptr || !accept(*call) || !space.compare_exchange_strong(offset, 0)) {
      return nullptr;
    }
    if (accept(*call)) return call;
    // It was taken out and parked again, for another call, between the look and the exchange.
    if (!park(*call)) pools_.give_back(*call, 0);
    return nullptr;
  }

  Data& data_;
  PoolArea pools_;
};

}  // namespace utracefs::agent
