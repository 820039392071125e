// Hits that need only argument registers, and that shortcut.S has passed over. Where anything is
// out of the ordinary, these do nothing and leave the hit to handler.cpp.

#include "probes/agent/hit_record.h"
#include "probes/agent/stubs.h"
#include "probes/agent/summed_hits.h"
#include "probes/agent/tally.h"

namespace utracefs::agent {
namespace {

template <bool kAtReturn>
[[gnu::always_inline]] inline bool record_quickly(Thread& thread, const HitFrame& frame,
                                                  const ProbeRecord& record, std::uint64_t caller,
                                                  std::uint16_t flags = 0) {
  // The record is shared, and may have changed before this target's table.
  constexpr std::uint8_t kPlain = ProbeRecord::kEnabled | (kAtReturn ? ProbeRecord::kOnReturn : 0);
  if (const std::uint8_t mode = record.mode.load(std::memory_order_relaxed); mode != kPlain) {
    if (mode != (kPlain | ProbeRecord::kSummed)) return false;
    if (kAtReturn ? sum_return_quickly(thread, frame, record)
                  : sum_entry_quickly(thread, frame, record, flags)) {
      return true;
    }
  }
  if (const std::uint32_t sieve = sieve_of(record); sieve != 0) {
    Share share;
    const Sifted sifted = sift(thread, sieve, {frame}, share);
    if (sifted != Sifted::kWanted) return sifted == Sifted::kCounted;
  }
  const std::uint32_t size = kHitLead<kAtReturn> + record.fixed_size;
  RecordHeader* const header = reserve_in_chunk(*thread.slot, size);
  if (header == nullptr) [[unlikely]]
    return false;
  header->time = machine::read_tsc();
  if constexpr (kAtReturn) *reinterpret_cast<std::uint64_t*>(header + 1) = caller;
  copy_registers(frame, record, reinterpret_cast<std::uint8_t*>(header) + kHitLead<kAtReturn>);
  publish_hit(thread, record, header, size, flags);
  check_still_live(record);
  return true;
}

}  // namespace

extern "C" Outcome utracefs_on_quick_hit(HitFrame& frame, std::uint32_t site,
                                         std::uint64_t resume) {
  Section section(frame, Section::IfReady());
  if (section.state() != Section::State::kEntered) [[unlikely]]
    return Outcome::kNotQuick;
  Thread& thread = section.thread();
  const Control& control = *process.control;
  // Pairs with the release in ControlTables::set_site.
  const QuickRecords quick = control.quick[site].load(std::memory_order_acquire);
  std::uint16_t flags = 0;
  if (quick.at_return != 0) {
    std::uint32_t stub = 0;
    find_stub(resume + kTrampolineBodyOffset, frame.return_address(), 0, stub);
    if (stub == 0) [[unlikely]]
      return Outcome::kNotQuick;
    frame.set_stub(stub_address(stub));
    if (quick.at_entry == 0) return Outcome::kThroughStub;
    flags = RecordHeader::kFollowed | tail_call_flag(frame);
  }
  if (quick.at_entry == 0 ||
      !record_quickly<false>(thread, frame, record_at(control, quick.at_entry), 0, flags))
      [[unlikely]] {
    return Outcome::kNotQuick;
  }
  return quick.at_return != 0 ? Outcome::kThroughStub : Outcome::kGoOn;
}

extern "C" Outcome utracefs_on_quick_return(HitFrame& frame, const StubRecord& stub) {
  Section section(frame, Section::IfReady());
  if (section.state() != Section::State::kEntered) [[unlikely]]
    return Outcome::kNotQuick;
  Thread& thread = section.thread();
  const Control& control = *process.control;
  const std::uint32_t offset = control.quick[stub.site].load(std::memory_order_acquire).at_return;
  // A Call in flight may be this one's, from a probe that has since gone.
  const bool done = offset != 0 && thread.slot->calls.load(std::memory_order_relaxed) == 0 &&
                    record_quickly<true>(thread, frame, record_at(control, offset), stub.caller);
  return done ? Outcome::kGoOn : Outcome::kNotQuick;
}

}  // namespace utracefs::agent
