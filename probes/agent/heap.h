#pragma once

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

/// The pages of the heap that are known to be readable.
///
/// A page gets in if the engine's HeapMap has it, no loss since that map has touched it, and the
/// kernel can read it. It gets out before any loss that touches it.
namespace utracefs::agent {

/// A cache of 256 MiB of pages. Each word has a page's number, and a generation above that.
inline constexpr std::uint64_t kHeapSlots = 1U << 16;
inline constexpr int kPageNumberBits = 36;
extern std::atomic<std::uint64_t> heap_pages[kHeapSlots];

inline std::atomic<std::uint64_t>& heap_slot(std::uint64_t page) {
  // Allocators start their arenas at round addresses, which would share slots.
  return heap_pages[(page + page / 8192 * 1237) % kHeapSlots];
}

inline std::uint64_t heap_tag(std::uint64_t page, std::uint64_t generation) {
  return generation << kPageNumberBits | page;
}

inline bool has_heap_tag(std::uint64_t address) {
  return address / kPageSize - 1 < (std::uint64_t{1} << kPageNumberBits) - 1;
}

/// No page is known in generation 0.
[[gnu::always_inline]] inline bool is_known_heap(std::uint64_t address, std::uint32_t generation) {
  const std::uint64_t page = address / kPageSize;
  return has_heap_tag(address) && heap_slot(page).load() == heap_tag(page, generation);
}

/// Returns whether the address's page has got in.
bool admit_to_heap(std::uint64_t address);

/// Tells the engine why the kernel had to be asked.
void report_heap_obstacle(HeapObstacle obstacle);

/// For a call that may add to the heap.
void note_heap_gain();

/// Lasts from before a system call that may take memory away until after it.
class HeapLoss {
 public:
  HeapLoss() { gate.losses_in_flight.fetch_add(1); }
  ~HeapLoss();
  HeapLoss(const HeapLoss&) = delete;
  HeapLoss& operator=(const HeapLoss&) = delete;

  /// Keeps whole pages out until a later map has them. Returns whether a handler may have been
  /// loading from any.
  bool add(Span pages) const;
};

}  // namespace utracefs::agent

#pragma GCC visibility pop
