#include "probes/agent/summed_hits.h"

#include "probes/abi/thread_sums.h"
#include "probes/agent/stopwatch.h"

namespace utracefs::agent {
namespace {

/// Calls `add` with the thread's sums and the hit's nanoseconds, if it can.
template <typename Add>
[[gnu::always_inline]] inline bool with_sums(const Thread& thread, std::uint64_t time, Add add) {
  // A vfork child has borrowed the thread's state, and its calls are not the thread's.
  if (thread.announced_tid != thread.tid) [[unlikely]]
    return false;
  const SumsArea area(reinterpret_cast<std::uint8_t*>(process.data) + Geometry::sums_offset(),
                      process.geometry.sums_size());
  const auto index = static_cast<std::uint32_t>(thread.slot - process.data->slots);
  const std::uint32_t cpu = thread.cpu();
  ThreadCell* const cell = ThreadSums::cell_of(area, index, thread.tid, cpu);
  if (cell == nullptr) [[unlikely]]
    return false;
  ThreadSums sums(area, *cell, cpu);
  add(sums, area.header().clock.nanoseconds(time));
  return true;
}

[[gnu::noinline]] void sum_landmark(ThreadSums& sums, SumTag tag, const HitFrame& frame,
                                    std::uint64_t time) {
  sums.pass(tag.landmark, {tag.function, frame.sp(), time}, frame.argument(1),
            tag.use == SumTag::kCounted);
}

std::uint64_t read_tsc() { return machine::read_tsc(); }

}  // namespace

bool sum_entry(const Thread& thread, const HitFrame& frame, const ProbeRecord& record,
               std::uint64_t time, std::uint16_t flags) {
  const auto tag = std::bit_cast<SumTag>(record.sum_tag);
  return with_sums(
      thread, time, [&](ThreadSums& sums, std::uint64_t now) __attribute__((always_inline)) {
        if (tag.landmark != Landmark::kNone) [[unlikely]]
          return sum_landmark(sums, tag, frame, now);
        sums.enter({tag.function, frame.sp(), now, (flags & RecordHeader::kFollowed) != 0,
                    (flags & RecordHeader::kTailCall) != 0});
      });
}

bool sum_return(const Thread& thread, const HitFrame& frame, const ProbeRecord& record,
                std::uint64_t time) {
  return with_sums(
      thread, time, [&](ThreadSums& sums, std::uint64_t now) __attribute__((always_inline)) {
        // The return has taken its address off the stack.
        sums.add_return(std::bit_cast<SumTag>(record.sum_tag), frame.sp() - sizeof(void*), now);
      });
}

[[gnu::flatten]] bool sum_entry_quickly(const Thread& thread, const HitFrame& frame,
                                        const ProbeRecord& record, std::uint16_t flags) {
  const Stopwatch stopwatch(*thread.slot, read_tsc);
  return sum_entry(thread, frame, record, read_tsc(), flags);
}

[[gnu::flatten]] bool sum_return_quickly(const Thread& thread, const HitFrame& frame,
                                         const ProbeRecord& record) {
  const Stopwatch stopwatch(*thread.slot, read_tsc);
  return sum_return(thread, frame, record, read_tsc());
}

}  // namespace utracefs::agent
