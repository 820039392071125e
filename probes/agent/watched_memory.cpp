#include "probes/agent/watched_memory.h"

#include <linux/membarrier.h>
#include <sys/auxv.h>

#include <iterator>

#include "probes/agent/guests.h"
#include "probes/agent/imports.h"
#include "probes/agent/permissions.h"
#include "probes/libc/thread_block.h"

namespace utracefs::agent {
namespace {

/// Of a WatchedArea. They are apart, so that a hook scans few cache lines.
struct Bounds {
  static constexpr std::uint64_t kFree = 0;
  static constexpr std::uint64_t kBeingSet = 1;

  std::atomic<std::uint64_t> begin;
  std::atomic<std::uint64_t> end;
};

constexpr std::uint32_t kMaxAreas = kMaxSegments + 2 * kMaxThreads;
/// The kernel maps nothing of its own accord this close below the top of the first thread's stack.
constexpr std::uint64_t kMainStackReach = std::uint64_t{64} << 20;

/// The executable's segments come first, and keep their places.
Bounds bounds[kMaxAreas];
WatchedArea areas[kMaxAreas];
std::uint32_t segment_count;
std::atomic<std::uint32_t> areas_used;
Span main_stack;
std::uint64_t first_thread_block;

/// The last direct load is over, or the last from the heap.
std::atomic<bool> has_stopped;
std::atomic<bool> heap_has_stopped;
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
    areas[i].end = span.end;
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

bool is_known_readable(const WatchedArea& area, std::uint32_t stamp, std::uint64_t address) {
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

/// Makes every other thread abandon a guarded load that it is in. Returns false if it cannot.
bool abandon_loads() {
  const auto barrier = [](int command) { return try_call(HandlerCall::kBarrier, command, 0) == 0; };
  return barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ) ||
         (barrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ) &&
          barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ));
}

/// A reader raises its flag before it looks at the epoch, and this moves the epoch before it looks
/// at the flags, so at least one of them sees the other. A reader whose flag stays up has been
/// interrupted, and so its load will not go on.
void see_loads_out() {
  constexpr int kSpins = 32;
  gate.load_epoch.fetch_add(1);
  // A flag from another session is that of a thread which a fork has left behind.
  const std::uint32_t session = gate.last_session.load();
  const WatchedArea* const own = may_have_guests() ? nullptr : own_thread().watched_stack;
  Backoff backoff;
  for (std::uint32_t i = segment_count, used = areas_used.load(); session != 0 && i < used; ++i) {
    for (int spins = 0; &areas[i] != own && areas[i].reading.load() == session; ++spins) {
      if (spins == kSpins && abandon_loads()) return;
      if (!backoff.wait()) return;
    }
  }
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
    const Span span{begin, begin + headers->p_memsz};
    const WatchedArea* const area = headers->p_memsz != 0 ? add_area(span, 0, true) : nullptr;
    if (area == nullptr) continue;
    executable_segments[segment_count] = {span, area};
    if (segment_count++ == 0) executable_span.begin = span.begin;
    executable_span.end = span.end;
  }
}

}  // namespace

constinit Span executable_span;
constinit WatchedSegment executable_segments[kMaxSegments + 1];

std::uint64_t WatchedArea::check_pages(std::uint64_t address, std::uint64_t wanted) const {
  const std::uint64_t limit = end.load();
  std::uint64_t at = address;
  while (at < limit && at - address < wanted && is_known_readable(*this, stamp.load(), at)) {
    at += kPageSize - at % kPageSize;
  }
  return (at < limit ? at : limit) - address;
}

void watch_executable_and_main_stack() {
  first_thread_block = machine::thread_block();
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

bool is_on_main_stack(std::uint64_t address) { return main_stack.contains(address); }

bool is_known_thread_block(std::uint64_t address) {
  for (std::uint32_t i = segment_count, used = areas_used.load(); i < used; ++i) {
    if (address > Bounds::kBeingSet && bounds[i].end.load() == address) return true;
  }
  return address == first_thread_block;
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

void withdraw_memory(const HeapLoss& loss, Span range, Fate fate) {
  if (range.begin == range.end) return;
  range = whole_pages(range);
  if (process.last_lapse.load(std::memory_order_relaxed) != 0 || process.guard().lapses != 0) {
    Bounds& recent = recent_losses[loss_count.fetch_add(1) % std::size(recent_losses)];
    recent.begin = range.begin;
    recent.end = range.end;
  }
  bool may_be_in_use = loss.add(range);
  for (std::uint32_t i = 0, used = areas_used.load(); i < used; ++i) {
    const Span area = span_of(bounds[i]);
    if (!area.overlaps(range)) continue;
    raise_to(areas[i].floor, range.end);
    may_be_in_use = true;
    const bool goes_whole = range.begin <= area.begin && area.end <= range.end;
    if (fate == Fate::kUnmapped && i >= segment_count && goes_whole) bounds[i].end = Bounds::kFree;
  }
  if (may_be_in_use) see_loads_out();
}

void stop_direct_loads(HeapObstacle cause) {
  HeapObstacle first = HeapObstacle::kNone;
  process.memory_hazard.compare_exchange_strong(first, cause);
  if (has_stopped.load()) return;
  process.hazards.fetch_or(kTakesMemory);
  see_loads_out();
  has_stopped = true;
}

void stop_heap_loads() {
  if (heap_has_stopped.load()) return;
  process.has_unwatched_heap = true;
  if (HeapLoss().add({0, ~std::uint64_t{0}})) see_loads_out();
  heap_has_stopped = true;
}

void doubt_watched_memory() {
  for (std::uint32_t i = 0, used = areas_used.load(); i < used; ++i) {
    areas[i].from_birth = false;
    areas[i].stamp = ++last_stamp;
  }
  HeapLoss().add({0, ~std::uint64_t{0}});
}

}  // namespace utracefs::agent
