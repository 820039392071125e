#pragma once

#include <sys/uio.h>

#include <optional>

#include "probes/agent/permissions.h"
#include "probes/agent/thread.h"
#include "probes/agent/watched_memory.h"
#include "probes/libc/thread_block.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Reads the program's memory without ever faulting.
///
/// It loads directly from watched memory, under a machine::LoadGuard. For anything else it asks the
/// kernel, unless a seccomp filter might object.
class Memory {
 public:
  /// What copy_text() has done.
  struct Text {
    std::uint64_t offered = 0;  ///< How many bytes it could have copied. 0 if it copied none.
    std::uint64_t length = 0;   ///< How many of those came before a NUL.
  };

  [[gnu::always_inline]] Memory(const Thread& thread, const HitFrame& frame)
      : thread_(thread), lowest_(reinterpret_cast<std::uint64_t>(&frame)) {
    if (thread.watched_stack == nullptr || thread.announced_tid != thread.tid) [[unlikely]]
      return;  // the kernel keeps no `struct rseq` for a vfork child
    if (*thread.rseq_cpu < 0) [[unlikely]] {
      report_heap_obstacle(HeapObstacle::kNoRseq);
      return;
    }
    stack_ = thread.watched_stack;
    stack_->reading.store(thread.session);  // pairs with see_loads_out
    renew_guard();
  }
  [[gnu::always_inline]] ~Memory() {
    if (stack_ != nullptr) stack_->reading.store(0, std::memory_order_release);
  }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  /// These two get all of it directly, or return false.
  [[gnu::always_inline]] bool load(std::uint64_t from, std::uint64_t& word) const {
    if (from % kPageSize <= kPageSize - 8 && is_known_heap(from, heap_generation_) &&
        machine::guarded_load(guard_, from, word)) [[likely]] {
      return true;
    }
    const std::optional<std::uint64_t> loaded = load_slowly(from);
    word = loaded.value_or(0);
    return loaded.has_value();
  }
  [[gnu::always_inline]] bool copy(std::uint64_t from, void* to, std::uint64_t size) const {
    // An aligned word is readable if any part of it is.
    const std::uint64_t skipped = size == 8 ? 0 : from % 8;
    if (skipped + size > 8) return copy_slowly(from, to, size);
    std::uint64_t word = 0;
    if (!load(from - skipped, word)) return false;
    put_sized(to, word >> skipped * 8, size);
    return true;
  }

  /// Copies directly up to a NUL or `limit` bytes, or as far as it can.
  [[gnu::always_inline]] Text copy_text(std::uint64_t from, char* to, std::uint64_t limit) const {
    Text text;
    const auto load = [&](std::uint64_t available) {
      text.offered = available < limit ? available : limit;
      return machine::guarded_copy_text(guard_, from, to, text.offered, text.length);
    };
    return try_directly(from, 1, load) ? text : Text();
  }

  /// Whether a byte could be loaded directly just now.
  bool is_direct(std::uint64_t address) const { return available(address, 1) != 0; }

  /// Returns how many bytes could be read, in whichever way.
  std::size_t read(std::uint64_t from, void* to, std::size_t size) const;

  /// Makes several reads in one call if all succeed. The length of one that fails becomes 0.
  void read_by_kernel(iovec* to, const iovec* from, std::size_t count) const;

  /// Stores the low `size` bytes of `value`, which are at most 8.
  [[gnu::always_inline]] static void put_sized(void* at, std::uint64_t value, std::uint64_t size) {
    if (size == 8) {
      __builtin_memcpy(at, &value, 8);
    } else if (size == 4) {
      __builtin_memcpy(at, &value, 4);
    } else {
      for (std::uint64_t i = 0; i < size; ++i) {
        static_cast<std::uint8_t*>(at)[i] = static_cast<std::uint8_t>(value >> 8 * i);
      }
    }
  }

 private:
  /// A debugger that steps through a guarded load would abandon it for ever.
  static constexpr int kMostAttempts = 16;

  /// Whatever is withdrawn after this moves the epoch, and so stops the loads under the guard.
  [[gnu::always_inline]] void renew_guard() const {
    guard_ = {libc::ThreadBlock::sequence_beside(thread_.rseq_cpu), &gate.load_epoch,
              gate.load_epoch.load()};
    is_allowed_ = (process.hazards.load() & kTakesMemory) == 0 && !is_ahead_of_hooks();
    heap_generation_ = is_allowed_ ? gate.heap_generation.load() : 0;
    if (!is_allowed_) [[unlikely]]
      report_heap_obstacle(process.memory_hazard);
  }

  template <typename Load>
  [[gnu::always_inline]] bool try_directly(std::uint64_t from, std::uint64_t size,
                                           Load load) const {
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      const std::uint64_t bytes = available(from, size);
      if (bytes == 0 || bytes < size) return false;
      if (load(bytes)) [[likely]]
        return true;
      renew_guard();
    }
    return false;
  }

  /// How many bytes from `address` on can be loaded. It may stop counting at `wanted`.
  [[gnu::always_inline]] std::uint64_t available(std::uint64_t address,
                                                 std::uint64_t wanted) const {
    if (!is_allowed_) [[unlikely]]
      return 0;
    if (thread_.stack.contains(lowest_) && Span{lowest_, thread_.stack.end}.contains(address)) {
      if (const std::uint64_t bytes = stack_->available(address, wanted)) return bytes;
    } else if (executable_span.contains(address)) {
      const WatchedArea* const segment = segment_at(address);
      return segment != nullptr ? segment->available(address, wanted) : 0;
    }
    std::uint64_t at = address;
    while (at - address < wanted && (is_known_heap(at, heap_generation_) || admit_to_heap(at))) {
      at += kPageSize - at % kPageSize;
    }
    return at - address;
  }

  std::optional<std::uint64_t> load_slowly(std::uint64_t from) const;
  bool copy_slowly(std::uint64_t from, void* to, std::uint64_t size) const;
  long ask_kernel(const iovec* to, const iovec* from, std::size_t count) const;

  const Thread& thread_;
  std::uint64_t lowest_;          ///< The thread's stack is in use from here up.
  WatchedArea* stack_ = nullptr;  ///< Null if the thread can make no guarded load.
  mutable machine::LoadGuard guard_{};
  mutable bool is_allowed_ = false;
  mutable std::uint32_t heap_generation_ = 0;
};

}  // namespace utracefs::agent

#pragma GCC visibility pop
