#include "probes/agent/heap.h"

#include <iterator>
#include <optional>

#include "probes/agent/permissions.h"

namespace utracefs::agent {
namespace {

/// In a slot while the kernel is asked, with a ticket in place of the generation.
constexpr std::uint64_t kPending = std::uint64_t{1} << 63;
constexpr std::uint64_t kGenerations = kPending >> kPageNumberBits;

struct Loss {
  std::atomic<std::uint64_t> number;  ///< 0 while the others are being written.
  std::atomic<std::uint64_t> begin;
  std::atomic<std::uint64_t> end;
};

/// A map that is older than all of these is of no use.
Loss last_losses[256];
std::atomic<std::uint64_t> last_loss;
std::atomic<std::uint64_t> last_finished_loss;

std::atomic<std::uint32_t> last_generation;
std::atomic<std::uint64_t> last_ticket;

/// The last loss before the map was read, if the map has this address.
std::optional<std::uint64_t> find_in_map(const HeapMap& map, std::uint64_t address) {
  const std::uint32_t edition = map.edition.load();
  std::uint32_t low = 0;
  for (std::uint32_t high = map.count.load(); low < high;) {
    const std::uint32_t middle = (low + high) / 2;
    if (map.ranges[middle].end.load() <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const bool found = low < map.count.load() && map.ranges[low].begin.load() <= address;
  const std::uint64_t loss = map.last_loss.load();
  if (!found || edition % 2 != 0 || map.edition.load() != edition) return std::nullopt;
  return loss;
}

bool may_be_lost_since(std::uint64_t known, std::uint64_t address) {
  for (std::uint64_t number = last_loss.load(); number > known; --number) {
    const Loss& loss = last_losses[number % std::size(last_losses)];
    if (loss.number.load() != number) return true;
    const Span range{loss.begin.load(), loss.end.load()};
    if (range.contains(address) || loss.number.load() != number) return true;
  }
  return false;
}

/// A new map would say the same, unless the program has changed its memory since the last request.
void request_map() {
  if (gate.heap_map_is_requested.load(std::memory_order_relaxed) ||
      gate.heap_map_is_requested.exchange(true)) {
    return;
  }
  HeapReport& report = process.data->guard.heap;
  raise_to(report.last_finished_loss, last_finished_loss.load());
  report.requests.fetch_add(1);
}

/// Where the kernel may not be asked, a fetch would fail until a map came, and then succeed.
bool may_use_heap() {
  HeapObstacle obstacle = HeapObstacle::kNone;
  if (process.has_unwatched_heap) obstacle = HeapObstacle::kUnwatchedCall;
  if (!process.may_call(HandlerCall::kReadMemory)) obstacle = HeapObstacle::kFilter;
  report_heap_obstacle(obstacle);
  return obstacle == HeapObstacle::kNone;
}

std::uint32_t current_generation() {
  std::uint32_t generation = gate.heap_generation.load();
  if (generation != 0) return generation;
  const std::uint32_t next = last_generation.fetch_add(1) % (kGenerations - 1) + 1;
  return gate.heap_generation.compare_exchange_strong(generation, next) ? next : generation;
}

void drop_if_in(std::atomic<std::uint64_t>& slot, Span pages) {
  std::uint64_t tag = slot.load();
  while (tag != 0 && pages.contains(tag % (std::uint64_t{1} << kPageNumberBits) * kPageSize) &&
         !slot.compare_exchange_weak(tag, 0)) {
  }
}

}  // namespace

std::atomic<std::uint64_t> heap_pages[kHeapSlots];

// This fills the slot before it looks at the losses, and a loss is noted before its slots are
// emptied. So at least one of the two sees the other.
bool admit_to_heap(std::uint64_t address) {
  if (!has_heap_tag(address) || !may_use_heap()) return false;
  const std::uint64_t page = address / kPageSize;
  if (const auto known = find_in_map(process.control->heap, address)) {
    const std::uint32_t generation = current_generation();
    std::uint64_t pending = kPending | heap_tag(page, last_ticket.fetch_add(1) % kGenerations);
    heap_slot(page).store(pending);
    if (!may_be_lost_since(*known, address)) {
      // No map shows a guard page.
      return !process.has_unwatched_heap && ask_if_readable(address, 1) == Readable::kYes &&
             heap_slot(page).compare_exchange_strong(pending, heap_tag(page, generation));
    }
  }
  request_map();
  return false;
}

void report_heap_obstacle(HeapObstacle obstacle) {
  std::atomic<HeapObstacle>& reported = process.data->guard.heap.obstacle;
  if (reported.load(std::memory_order_relaxed) != obstacle) reported = obstacle;
}

void note_heap_gain() {
  if (gate.heap_map_is_requested.load()) gate.heap_map_is_requested = false;
}

bool HeapLoss::add(Span pages) const {
  const std::uint64_t number = last_loss.fetch_add(1) + 1;
  Loss& loss = last_losses[number % std::size(last_losses)];
  loss.number.store(0, std::memory_order_relaxed);
  loss.begin.store(pages.begin, std::memory_order_release);
  loss.end.store(pages.end, std::memory_order_release);
  loss.number.store(number);

  if (gate.heap_generation.load() == 0) return false;
  if ((pages.end - pages.begin) / kPageSize >= kHeapSlots) {
    for (std::atomic<std::uint64_t>& slot : heap_pages) drop_if_in(slot, pages);
  } else {
    for (std::uint64_t page = pages.begin / kPageSize; page < pages.end / kPageSize; ++page) {
      drop_if_in(heap_slot(page), pages);
    }
  }
  return true;  // even a page that was not there may have been, until another took its slot
}

HeapLoss::~HeapLoss() {
  const std::uint64_t last = last_loss.load();
  // A fork from a signal handler has wiped the count.
  std::uint32_t count = gate.losses_in_flight.load();
  while (count != 0 && !gate.losses_in_flight.compare_exchange_weak(count, count - 1)) {
  }
  if (count == 1) {
    raise_to(last_finished_loss, last);
    if (gate.is_open()) raise_to(process.data->guard.heap.last_finished_loss, last);
  }
  note_heap_gain();
}

}  // namespace utracefs::agent
