// What runs at each hit that quick_handler.cpp has passed over.

#include <ctime>

#include "probes/agent/call_stamps.h"
#include "probes/agent/calls.h"
#include "probes/agent/fetch.h"
#include "probes/agent/hit_record.h"
#include "probes/agent/hooks.h"
#include "probes/agent/memory.h"
#include "probes/agent/permissions.h"
#include "probes/agent/stopwatch.h"
#include "probes/agent/stubs.h"
#include "probes/agent/summed_hits.h"
#include "probes/agent/tally.h"

namespace utracefs::agent {
namespace {

/// A loop of tail calls would otherwise take a new stub for each round.
constexpr std::uint32_t kMaxTailCalls = 8;

// These loads pair with the release stores in ControlTables, FileBindings and Bindings.

/// Its offset, or 0.
[[gnu::always_inline]] inline std::uint32_t first_record(std::uint32_t site) {
  const Control& control = *process.control;
  const std::uint32_t list = control.lists[site].load(std::memory_order_acquire);
  if (list == 0) [[unlikely]]
    return 0;
  return reinterpret_cast<const std::atomic<std::uint32_t>*>(
             reinterpret_cast<const std::uint8_t*>(&control) + list)
      ->load(std::memory_order_acquire);
}

/// Null unless the site has just one.
[[gnu::always_inline]] inline const ProbeRecord* only_record(std::uint32_t site) {
  const std::uint32_t offset = first_record(site);
  if (offset == 0) [[unlikely]]
    return nullptr;
  const ProbeRecord& record = record_at(*process.control, offset);
  if (record.next.load(std::memory_order_acquire) != 0) [[unlikely]]
    return nullptr;
  return &record;
}

[[gnu::always_inline]] inline bool is_admitted(const ProbeRecord& record) {
  return process.control->admitted[record.binding].load(std::memory_order_acquire) != 0;
}

/// Calls `visit` with each enabled record of a site, and its mode.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_record(std::uint32_t site, Visit visit) {
  const Control& control = *process.control;
  std::uint32_t offset = first_record(site);
  while (offset != 0) {
    const ProbeRecord& record = record_at(control, offset);
    const std::uint8_t mode = record.mode.load(std::memory_order_acquire);
    if ((mode & ProbeRecord::kEnabled) != 0 && is_admitted(record)) visit(record, mode);
    offset = record.next.load(std::memory_order_acquire);
    if (!check_still_live(record)) return;
  }
}

[[gnu::noinline]] void count_miss(const ProbeRecord& record) {
  process.data->counters[record.binding].missed.fetch_add(1, std::memory_order_relaxed);
  process.data->missed.fetch_add(1, std::memory_order_release);  // pairs with Feed::report_losses
}

[[gnu::noinline]] void count_drop(const Thread& thread, const ProbeRecord& record) {
  note_gap(*thread.slot);
  process.data->counters[record.binding].dropped.fetch_add(1, std::memory_order_relaxed);
  process.data->last_drop_cpu.store(thread.cpu(), std::memory_order_relaxed);
  process.data->dropped.fetch_add(1, std::memory_order_release);  // pairs with Feed::report_losses
}

/// The vDSO would read the TSC.
[[gnu::noinline]] std::uint64_t kernel_time() {
  timespec now{};
  if (handler_call(HandlerCall::kClock, CLOCK_MONOTONIC, &now) != 0) {
    report_shortfall(GuardReport::kTimeUnknown);
    return process.liveness->last_look.load();
  }
  return static_cast<std::uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec) |
         RecordHeader::kNanoseconds;
}

[[gnu::always_inline]] inline std::uint64_t hit_time(const Thread& thread) {
  if (thread.may_read_tsc) [[likely]]
    return machine::read_tsc();
  return kernel_time();
}

/// Copies the registers and the stack, with the real callers in place of return stubs.
void record_stack(const Thread& thread, const HitFrame& frame, std::uint64_t time) {
  constexpr std::uint32_t kLead = sizeof(RecordHeader) + sizeof(probes::UnwindRegisters);
  std::uint32_t size = kMaxStackCopy;
  if (thread.stack.contains(frame.sp()) && thread.stack.end - frame.sp() < size) {
    size = static_cast<std::uint32_t>(thread.stack.end - frame.sp());
  }
  RecordHeader* const header = reserve(*thread.slot, kLead + size);
  if (header == nullptr) return;
  machine::copy_bytes(header + 1, frame.registers, sizeof(probes::UnwindRegisters));
  auto* const words =
      reinterpret_cast<std::uint64_t*>(reinterpret_cast<std::uint8_t*>(header) + kLead);
  size = static_cast<std::uint32_t>(Memory(thread, frame).read(frame.sp(), words, size));
  for (std::uint32_t i = 0; i < size / 8; ++i) {
    if (const StubRecord* stub = stub_at(words[i])) words[i] = stub->caller;
  }
  *header = {RecordHeader::kStack, static_cast<std::uint16_t>(kLead + size), 0, time};
  commit(*thread.slot, header, kLead + size);
}

struct Occasion {
  std::uint64_t time;
  std::uint64_t caller;
  const std::uint64_t* saved;
  std::uint16_t flags = 0;  ///< For RecordHeader::cpu.
};

/// A hit that is in its ring, but is not published.
struct Draft {
  RecordHeader* header;  ///< Null if there was no room.
  std::uint32_t size;
};

template <bool kAtReturn>
[[gnu::always_inline]] inline Draft draft_hit(const Thread& thread, HitFrame& frame,
                                              const ProbeRecord& record, std::uint8_t mode,
                                              const Occasion& occasion) {
  constexpr std::uint32_t kLead = kHitLead<kAtReturn>;
  const bool plain = (mode & (ProbeRecord::kComplex | ProbeRecord::kStack)) == 0;
  if (!plain) [[likely]] {  // or a quick handler would mostly have taken it
    frame.set_ip(kAtReturn ? occasion.caller
                           : process.control->biases[record.file] + record.address);
    if ((mode & ProbeRecord::kStack) != 0) [[unlikely]]
      record_stack(thread, frame, occasion.time);
  }
  std::uint32_t size = kLead + record.fixed_size;
  RecordHeader* const header = reserve(*thread.slot, plain ? size : kLead + kFetchRoom);
  if (header == nullptr) [[unlikely]]
    return {};
  std::uint8_t* const data = reinterpret_cast<std::uint8_t*>(header) + kLead;
  if constexpr (kAtReturn) *reinterpret_cast<std::uint64_t*>(header + 1) = occasion.caller;
  if (plain) [[unlikely]] {
    copy_registers(frame, record, data);
  } else {
    size = kLead + fetch(thread, frame, record, occasion.saved, data);
  }
  header->time = occasion.time;
  return {header, size};
}

[[gnu::always_inline]] inline void publish_or_drop(const Thread& thread, const ProbeRecord& record,
                                                   Draft draft, std::uint16_t flags) {
  if (draft.header == nullptr) [[unlikely]]
    return count_drop(thread, record);
  publish_hit(thread, record, draft.header, draft.size, flags);
}

/// Values that are more than registers are fetched into the ring, for the sieve to look at.
template <bool kAtReturn>
[[gnu::noinline]] void sift_hit(Thread& thread, HitFrame& frame, const ProbeRecord& record,
                                std::uint8_t mode, Occasion occasion, std::uint32_t sieve) {
  // Recorded hits see that the engine has died when they fill a chunk, which these never do.
  if (!process.engine_lives()) return gate.close();
  SieveInput input{frame, nullptr, occasion.time};
  Draft draft{};
  if ((mode & ProbeRecord::kComplex) != 0) {
    draft = draft_hit<kAtReturn>(thread, frame, record, mode & ~ProbeRecord::kStack, occasion);
    if (draft.header == nullptr) return count_drop(thread, record);
    input.data = reinterpret_cast<const std::uint8_t*>(draft.header) + kHitLead<kAtReturn>;
  }
  Share share;
  const Sifted sifted = sift(thread, sieve, input, share);
  if (sifted == Sifted::kCounted) return;
  // A stack goes before its hit, so that is drafted again.
  if (draft.header == nullptr || (mode & ProbeRecord::kStack) != 0) {
    draft = draft_hit<kAtReturn>(thread, frame, record, mode, occasion);
  }
  publish_or_drop(thread, record, draft, occasion.flags);
  if (sifted == Sifted::kFirst && draft.header != nullptr) add_cell(thread, share);
}

template <bool kAtReturn>
[[gnu::always_inline]] inline void record_hit(Thread& thread, HitFrame& frame,
                                              const ProbeRecord& record, std::uint8_t mode,
                                              Occasion occasion) {
  if ((mode & ProbeRecord::kSummed) != 0 &&
      (kAtReturn ? sum_return(thread, frame, record, occasion.time)
                 : sum_entry(thread, frame, record, occasion.time, occasion.flags))) {
    return;
  }
  if (const std::uint32_t sieve = sieve_of(record); sieve != 0) [[unlikely]] {
    return sift_hit<kAtReturn>(thread, frame, record, mode, occasion, sieve);
  }
  publish_or_drop(thread, record, draft_hit<kAtReturn>(thread, frame, record, mode, occasion),
                  occasion.flags);
}

/// Sends the call through a return stub. Returns false if no probe can follow it.
[[gnu::noinline]] bool follow_call(Thread& thread, const HitFrame& frame, std::uint32_t site,
                                   std::uint64_t body) {
  StubRecord stub{body, frame.return_address(), frame.return_address(), site, 0, 0};
  if (const StubRecord* outer = stub_at(stub.return_address)) [[unlikely]] {
    stub.caller = outer->caller;
    stub.depth = outer->depth + 1;
  }
  const CallKey key{frame.sp(), stub.depth};
  claim_parked_calls(thread, key);
  if (thread.slot->calls.load(std::memory_order_relaxed) != 0) end_calls(thread, key);

  std::uint64_t address = stub.depth < kMaxTailCalls ? stub_for(stub) : 0;
  bool followed = false;
  for_each_record(site, [&](const ProbeRecord& record, std::uint8_t mode) {
    if ((mode & ProbeRecord::kOnReturn) == 0) return;
    if (address != 0 && ((mode & ProbeRecord::kPooled) == 0 ||
                         begin_call(thread, frame, record, key, hit_time(thread)))) {
      followed = true;
      if ((mode & ProbeRecord::kTimed) != 0) stamp_call(record, key, hit_time(thread));
    } else {
      count_miss(record);
      stub.partial = 1;
    }
  });
  if (!followed) return false;
  if (stub.partial != 0) [[unlikely]] {
    if (const std::uint64_t other = stub_for(stub)) address = other;
  }
  frame.set_stub(address);
  return true;
}

[[gnu::noinline]] void count_nested(std::uint32_t site, std::uint8_t required_mode) {
  for_each_record(site, [&](const ProbeRecord& record, std::uint8_t mode) {
    if ((mode & required_mode) != 0) count_miss(record);
  });
}

[[gnu::noinline]] Outcome record_entries(Thread& thread, HitFrame& frame, std::uint32_t site,
                                         std::uint64_t resume) {
  bool follows_return = false;
  for_each_record(site, [&](const ProbeRecord& /*record*/, std::uint8_t mode) {
    follows_return = follows_return || (mode & ProbeRecord::kOnReturn) != 0;
  });
  const bool followed =
      follows_return && follow_call(thread, frame, site, resume + kTrampolineBodyOffset);
  std::uint16_t flags = followed ? RecordHeader::kFollowed : 0;
  if (follows_return) flags |= tail_call_flag(frame);
  for_each_record(site, [&](const ProbeRecord& record, std::uint8_t mode) {
    if ((mode & ProbeRecord::kOnReturn) != 0) return;
    record_hit<false>(thread, frame, record, mode, {hit_time(thread), 0, nullptr, flags});
  });
  return followed ? Outcome::kThroughStub : Outcome::kGoOn;
}

}  // namespace

/// `resume` is where the trampoline goes on.
extern "C" Outcome utracefs_on_hit(HitFrame& frame, std::uint32_t site, std::uint64_t resume) {
  if (site >= kMaxSites) [[unlikely]] {
    const auto hook = static_cast<Hook>(site >> kHookShift);
    const CallAction action = run_hook(hook, frame);
    // These are called apart from any probe at their site.
    if (precedes_system_call(hook) || hook == Hook::kAfterClone)
      return static_cast<Outcome>(action);
    site %= kMaxSites;
    if (!gate.is_open() || process.control->active[site] == Control::kOff) return Outcome::kGoOn;
  }
  Section section(frame);
  if (section.state() != Section::State::kEntered) [[unlikely]] {
    if (section.state() == Section::State::kNested) count_nested(site, ProbeRecord::kEnabled);
    return Outcome::kGoOn;
  }
  Thread& thread = section.thread();
  const Stopwatch stopwatch(*thread.slot, [&thread] { return hit_time(thread); });
  if (const ProbeRecord* const only = only_record(site)) [[likely]] {
    const std::uint8_t mode = only->mode.load(std::memory_order_acquire);
    constexpr std::uint8_t kAsked = ProbeRecord::kEnabled | ProbeRecord::kOnReturn;
    if ((mode & kAsked) == ProbeRecord::kEnabled && is_admitted(*only)) [[likely]] {
      record_hit<false>(thread, frame, *only, mode, {hit_time(thread), 0, nullptr});
      check_still_live(*only);
      return Outcome::kGoOn;
    }
  }
  return record_entries(thread, frame, site, resume);
}

extern "C" void utracefs_on_return(HitFrame& frame, const StubRecord& stub) {
  Section section(frame);
  if (section.state() != Section::State::kEntered) [[unlikely]] {
    if (section.state() == Section::State::kNested) count_nested(stub.site, ProbeRecord::kOnReturn);
    return;
  }
  Thread& thread = section.thread();
  const Stopwatch stopwatch(*thread.slot, [&thread] { return hit_time(thread); });
  const CallKey key{frame.sp() - sizeof stub.return_address, stub.depth};
  claim_parked_calls(thread, key);
  for_each_record(stub.site, [&](const ProbeRecord& record, std::uint8_t mode) {
    if ((mode & ProbeRecord::kOnReturn) == 0) return;
    const std::uint64_t* saved = nullptr;
    if ((mode & ProbeRecord::kPooled) != 0) {
      Call* const call = find_call(thread, record, key);
      if (call == nullptr) {
        if (stub.partial == 0) count_miss(record);
        return;
      }
      saved = call->saved();
    }
    std::uint64_t stamp = 0;
    if ((mode & ProbeRecord::kTimed) != 0) {
      if (!take_stamp(record, key, stamp)) return count_miss(record);
      saved = &stamp;
    }
    record_hit<true>(thread, frame, record, mode, {hit_time(thread), stub.caller, saved});
  });
  if (thread.slot->calls.load(std::memory_order_relaxed) != 0) end_calls(thread, key);
}

}  // namespace utracefs::agent
