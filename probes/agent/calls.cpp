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

/// A coroutine may have been dropped, or resumed by another thread. If this one does return here
/// after all, it is counted as missed then.
void evict_foreign_call(Thread& thread, std::uint32_t pool, CallKey key) {
  bool any_foreign = false;
  sweep_calls(thread, [&](const Call& call) {
    if (thread.stack.contains(call.stack_slot)) return Verdict::kKeep;
    any_foreign = true;
    const bool evict = call.pool == pool && call.stack_slot != key.stack_slot;
    return evict ? Verdict::kReleaseAndStop : Verdict::kKeep;
  });
  thread.has_foreign_calls = any_foreign;
}

}  // namespace

bool begin_call(Thread& thread, const HitFrame& frame, const ProbeRecord& record, CallKey key) {
  Call* call = process.pools.take(pool_of(record), thread.cpu());
  if (call == nullptr && thread.has_foreign_calls) {
    evict_foreign_call(thread, pool_of(record), key);
    call = process.pools.take(pool_of(record), thread.cpu());
  }
  if (call == nullptr) return false;

  for (std::uint32_t i = 0; i < record.saved_count; ++i) {
    const std::uint64_t number = record.saved()[i];
    std::uint64_t& value = call->saved()[i];
    if (number <= HitFrame::kRegisterArguments) {
      value = frame.argument(number);
    } else if (Memory(thread, frame)
                   .read(frame.sp() + HitFrame::argument_offset(number), &value, sizeof value) !=
               sizeof value) {
      value = 0;
    }
  }
  call->stack_slot = key.stack_slot;
  call->depth = key.depth;
  call->next = thread.slot->calls.load(std::memory_order_relaxed);
  thread.slot->calls.store(process.pools.offset_of(call), std::memory_order_release);
  if (!thread.stack.contains(key.stack_slot)) thread.has_foreign_calls = true;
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
  thread.has_foreign_calls = false;
}

}  // namespace utracefs::agent
