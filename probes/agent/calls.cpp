#include "probes/agent/calls.h"

#include "probes/agent/hit_record.h"
#include "probes/agent/memory.h"

namespace utracefs::agent {
namespace {

enum class Verdict : std::uint8_t { kKeep, kRelease, kReleaseAndStop, kStop };

/// Walks the list, and gives back the calls that `judge` says to.
template <typename Judge>
void sweep_calls(Thread& thread, Judge judge) {
  Call* kept = nullptr;
  Call* call = process.pools.call(thread.slot->calls.load(std::memory_order_relaxed));
  for (std::uint32_t step = 0; call != nullptr && step < PoolArea::kMaxWalk; ++step) {
    const std::uint32_t next = call->next;
    const Verdict verdict = judge(*call);
    if (verdict == Verdict::kStop) return;
    if (verdict == Verdict::kKeep) {
      kept = call;
    } else {
      if (kept != nullptr) {
        kept->next = next;
      } else {
        thread.slot->calls.store(next, std::memory_order_relaxed);
      }
      process.pools.give_back(*call, thread.cpu());
      if (verdict == Verdict::kReleaseAndStop) return;
    }
    call = process.pools.call(next);
  }
}

/// Whether `call` encloses the one at `key` on the thread's own stack, as all older ones there do.
bool encloses(const Thread& thread, const Call& call, CallKey key) {
  return call.stack_slot > key.stack_slot && thread.stack.contains(call.stack_slot) &&
         thread.stack.contains(key.stack_slot);
}

ParkedCalls parked_calls() { return {*process.data, process.pools}; }

void push_call(Thread& thread, Call& call) {
  call.next = thread.slot->calls.load(std::memory_order_relaxed);
  thread.slot->calls.store(process.pools.offset_of(&call), std::memory_order_release);
}

/// A fiber may have been dropped. If this call does return after all, it is counted as missed then.
Call* evict_parked_call(Thread& thread, std::uint32_t pool, CallKey key) {
  constexpr int kMostLooks = 32;
  for (int look = 0; look < kMostLooks && parked_calls().ever_used(); ++look) {
    const Call* const candidate = process.pools.nth_call(pool, thread.evictions++);
    if (candidate == nullptr) break;
    if (candidate->stack_slot == key.stack_slot) continue;
    Call* const call = parked_calls().take(
        candidate->stack_slot, [candidate](const Call& each) { return &each == candidate; });
    if (call != nullptr) return call;
  }
  return nullptr;
}

}  // namespace

void claim_parked_calls(Thread& thread, CallKey key) {
  if (!parked_calls().ever_used()) return;
  const auto ends_here = [key](const Call& call) { return call.depth >= key.depth; };
  while (Call* const call = parked_calls().take(key.stack_slot, ends_here))
    push_call(thread, *call);
}

bool begin_call(Thread& thread, const HitFrame& frame, const ProbeRecord& record, CallKey key,
                std::uint64_t stamp) {
  Call* call = process.pools.take(pool_of(record), thread.cpu());
  if (call == nullptr) call = evict_parked_call(thread, pool_of(record), key);
  if (call == nullptr) return false;

  for (std::uint32_t i = 0; i < record.saved_count; ++i) {
    const std::uint64_t number = record.saved()[i];
    std::uint64_t& value = call->saved()[i];
    if (number == ProbeRecord::kEntryStamp) {
      value = stamp;
    } else if (number >= ProbeRecord::kSavedVector) {
      value = machine::vector_word(number - ProbeRecord::kSavedVector);
    } else if (number <= HitFrame::kRegisterArguments) {
      value = frame.argument(number);
    } else if (Memory(thread, frame)
                   .read(frame.sp() + HitFrame::argument_offset(number), &value, sizeof value) !=
               sizeof value) {
      value = 0;
    }
  }
  call->stack_slot = key.stack_slot;
  call->depth = key.depth;
  if (thread.stack.contains(key.stack_slot) || !parked_calls().park(*call))
    push_call(thread, *call);
  return true;
}

Call* find_call(const Thread& thread, const ProbeRecord& record, CallKey key) {
  Call* call = process.pools.call(thread.slot->calls.load(std::memory_order_relaxed));
  for (std::uint32_t step = 0; call != nullptr && step < PoolArea::kMaxWalk; ++step) {
    if (call->stack_slot == key.stack_slot && call->depth == key.depth &&
        call->pool == pool_of(record)) {
      return call;
    }
    if (encloses(thread, *call, key)) break;
    call = process.pools.call(call->next);
  }
  return nullptr;
}

void end_calls(Thread& thread, CallKey key) {
  const bool on_own_stack = thread.stack.contains(key.stack_slot);
  sweep_calls(thread, [&](const Call& call) {
    if (call.stack_slot == key.stack_slot) {
      return call.depth >= key.depth ? Verdict::kRelease : Verdict::kKeep;
    }
    if (encloses(thread, call, key)) return Verdict::kStop;
    return on_own_stack && thread.stack.contains(call.stack_slot) ? Verdict::kRelease
                                                                  : Verdict::kKeep;
  });
}

void release_all_calls(Thread& thread) {
  sweep_calls(thread, [](const Call&) { return Verdict::kRelease; });
}

}  // namespace utracefs::agent
