#include "probes/agent/watched_memory.h"

#include <sys/auxv.h>

#include <iterator>

#include "probes/agent/imports.h"
#include "probes/agent/permissions.h"
#include "probes/libc/thread_block.h"

namespace utracefs::agent {

/// A segment or a stack. Its bounds are in `bounds`, so that a hook scans few cache lines.
struct alignas(64) WatchedArea {
  /// Nothing below this is loaded. Guard pages are at a stack's low end, so it loses nothing by
  /// them.
  std::atomic<std::uint64_t> floor;
  /// Tags the pages that the kernel has found readable. 0 if none needs checking.
  std::atomic<std::uint32_t> stamp;
  /// Whether hooks have watched it since before its thread started.
  std::atomic<bool> from_birth;
  /// Of a stack: the session, while its thread has a DirectLoads. A nested hit fetches nothing.
  std::atomic<std::uint32_t> reading;
};

namespace {

struct Bounds {
  static constexpr std::uint64_t kFree = 0;
  static constexpr std::uint64_t kBeingSet = 1;

  std::atomic<std::uint64_t> begin;
  std::atomic<std::uint64_t> end;
};

constexpr std::uint32_t kMaxSegments = 8;
constexpr std::uint32_t kMaxAreas = kMaxSegments + 2 * kMaxThreads;
/// The kernel maps nothing of its own accord this close below the top of the first thread's stack.
constexpr std::uint64_t kMainStackReach = std::uint64_t{64} << 20;

/// The executable's segments come first, and keep their places.
Bounds bounds[kMaxAreas];
WatchedArea areas[kMaxAreas];
std::uint32_t segment_count;
std::atomic<std::uint32_t> areas_used;
Span main_stack;

std::atomic<std::uint32_t> last_stamp;
std::atomic<std::uint64_t> readable_pages[4096];

/// The last ranges that hooks have reported. Their system calls may not have been made yet, so a
/// stack that is only now being watched must heed them.
Bounds recent_losses[16];
std::atomic<std::uint32_t> loss_count;

Span span_of(const Bounds& of) {
  const std::uint64_t end = of.end.load();
  return {of.begin.load(), end};
}

Span whole_pages(Span range) {
  const std::uint64_t end = (range.end + kPageSize - 1) / kPageSize * kPageSize;
  return {range.begin / kPageSize * kPageSize, end < range.begin ? ~std::uint64_t{0} : end};
}

template <typename T>
void raise_to(std::atomic<T>& word, T value) {
  for (T seen = word.load(); seen < value && !word.compare_exchange_weak(seen, value);) {
  }
}

WatchedArea* find_area(Span span) {
  for (std::uint32_t i = segment_count, used = areas_used.load(); i < used; ++i) {
    if (bounds[i].end.load() == span.end && bounds[i].begin.load() == span.begin) return &areas[i];
  }
  return nullptr;
}

WatchedArea* add_area(Span span, std::uint32_t stamp, bool from_birth) {
  for (std::uint32_t i = segment_count; i < kMaxAreas; ++i) {
    std::uint64_t end = bounds[i].end.load(std::memory_order_relaxed);
    if (end != Bounds::kFree || !bounds[i].end.compare_exchange_strong(end, Bounds::kBeingSet)) {
      continue;
    }
    raise_to(areas_used, i + 1);
    areas[i].floor = span.begin;
    areas[i].stamp = stamp;
    areas[i].from_birth = from_birth;
    areas[i].reading = 0;
    bounds[i].begin = span.begin;
    bounds[i].end = span.end;
    return &areas[i];
  }
  return nullptr;
}

/// A reader raises its flag before it looks at a floor, and a hook raises the floor before it
/// looks at the flag, so at least one of them sees the other.
void wait_for_readers(const WatchedArea& stack, Backoff& backoff) {
  // A flag from another session is that of a thread which a fork has left behind.
  const std::uint32_t session = gate.last_session.load();
  while (session != 0 && stack.reading.load() == session && backoff.wait()) {
  }
}

void wait_for_all_readers() {
  Backoff backoff;
  for (std::uint32_t i = segment_count, used = areas_used.load(); i < used; ++i) {
    wait_for_readers(areas[i], backoff);
  }
}

void lose(Span range, bool unmaps) {
  if (range.begin == range.end) return;
  range = whole_pages(range);
  if (process.last_lapse.load(std::memory_order_relaxed) != 0 || process.guard().lapses != 0) {
    Bounds& recent = recent_losses[loss_count.fetch_add(1) % std::size(recent_losses)];
    recent.begin = range.begin;
    recent.end = range.end;
  }
  Backoff backoff;
  for (std::uint32_t i = 0, used = areas_used.load(); i < used; ++i) {
    const Span area = span_of(bounds[i]);
    if (!area.overlaps(range)) continue;
    raise_to(areas[i].floor, range.end);
    if (i < segment_count) {
      wait_for_all_readers();
      continue;
    }
    wait_for_readers(areas[i], backoff);
    if (unmaps && range.begin <= area.begin && area.end <= range.end) bounds[i].end = Bounds::kFree;
  }
}

bool is_known_readable(const WatchedArea& area, std::uint32_t stamp, std::uint64_t address) {
  constexpr int kPageNumberBits = 36;
  const std::uint64_t page = address / kPageSize;
  const std::uint64_t tag = page ^ std::uint64_t{stamp} << kPageNumberBits;
  std::atomic<std::uint64_t>& known =
      readable_pages[(page + page / 2048 * 37) % std::size(readable_pages)];
  if (known.load(std::memory_order_relaxed) == tag) [[likely]]
    return true;
  const Readable readable = ask_if_readable(address, 1);
  if (readable == Readable::kYes) known.store(tag, std::memory_order_relaxed);
  return readable == Readable::kYes || (readable == Readable::kUnknown && area.from_birth);
}

std::uint64_t available_in(const WatchedArea& area, std::uint64_t end, std::uint64_t address,
                           std::uint64_t wanted) {
  if (address < area.floor.load()) return 0;
  const std::uint32_t stamp = area.stamp.load(std::memory_order_relaxed);
  if (stamp == 0) return end - address;
  std::uint64_t at = address;
  while (at < end && at - address < wanted && is_known_readable(area, stamp, at)) {
    at += kPageSize - at % kPageSize;
  }
  return (at < end ? at : end) - address;
}

void watch_executable() {
  // A program that was given to the loader as an argument is no safer than a library.
  if (imported::auxiliary_value(AT_BASE) == 0) return;
  const auto* headers = reinterpret_cast<const Elf64_Phdr*>(imported::auxiliary_value(AT_PHDR));
  const Elf64_Phdr* const end = headers + imported::auxiliary_value(AT_PHNUM);
  if (headers == end || headers->p_type != PT_PHDR) return;
  const std::uint64_t bias = reinterpret_cast<std::uint64_t>(headers) - headers->p_vaddr;
  for (; headers != end && segment_count < kMaxSegments; ++headers) {
    if (headers->p_type != PT_LOAD || (headers->p_flags & PF_R) == 0) continue;
    const std::uint64_t begin = bias + headers->p_vaddr;
    if (headers->p_memsz != 0 && add_area({begin, begin + headers->p_memsz}, 0, true) != nullptr) {
      ++segment_count;
    }
  }
}

}  // namespace

void watch_executable_and_main_stack() {
  watch_executable();
  // Only the program's path lies above the environment.
  const std::uint64_t top = imported::auxiliary_value(AT_EXECFN);
  if (top < kMainStackReach) return;
  main_stack = whole_pages({top - kMainStackReach, top + 1});
  add_area(main_stack, 0, true);
}

Span stack_of(std::uint64_t thread_block) {
  const Span stack = libc::ThreadBlock(thread_block).stack();
  return stack.end != 0 ? stack : main_stack;
}

void watch_new_stack(Span stack) {
  // One that libc uses again keeps what it has lost.
  if (stack.end != 0 && find_area(stack) == nullptr) add_area(stack, ++last_stamp, true);
}

WatchedArea* watch_stack(Span stack) {
  if (stack.end == 0) return nullptr;
  if (WatchedArea* const known = find_area(stack)) return known;
  WatchedArea* const area = add_area(stack, ++last_stamp, false);
  for (const Bounds& recent : recent_losses) {
    const Span lost = span_of(recent);
    if (area != nullptr && lost.overlaps(stack)) raise_to(area->floor, lost.end);
  }
  return area;
}

void before_losing_access(Span range) { lose(range, false); }

void before_unmapping(Span range) { lose(range, true); }

void stop_direct_loads() {
  if ((process.hazards.fetch_or(kTakesMemory) & kTakesMemory) == 0) wait_for_all_readers();
}

void doubt_watched_memory() {
  for (std::uint32_t i = 0, used = areas_used.load(); i < used; ++i) {
    areas[i].from_birth = false;
    areas[i].stamp = ++last_stamp;
  }
}

DirectLoads::DirectLoads(WatchedArea* stack, std::uint64_t lowest)
    : stack_(stack), lowest_(lowest) {
  if (stack_ == nullptr) return;
  stack_->reading.store(gate.last_session.load(std::memory_order_relaxed));
  allowed_ = (process.hazards.load() & kTakesMemory) == 0 && !is_ahead_of_hooks();
}

DirectLoads::~DirectLoads() {
  // Pairs with wait_for_readers.
  if (stack_ != nullptr) stack_->reading.store(0, std::memory_order_release);
}

void DirectLoads::forget(WatchedArea* stack) {
  if (stack != nullptr) stack->reading = 0;
}

std::uint64_t DirectLoads::available(std::uint64_t address, std::uint64_t wanted) const {
  if (!allowed_) return 0;
  const Span stack = span_of(bounds[stack_ - areas]);
  if (stack.contains(lowest_) && Span{lowest_, stack.end}.contains(address)) {
    return available_in(*stack_, stack.end, address, wanted);
  }
  for (std::uint32_t i = 0; i < segment_count; ++i) {
    const Span segment = span_of(bounds[i]);
    if (segment.contains(address)) return available_in(areas[i], segment.end, address, wanted);
  }
  return 0;
}

}  // namespace utracefs::agent
