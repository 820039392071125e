#include "probes/agent/permissions.h"

#include <ctime>

#include "probes/agent/watched_memory.h"

namespace utracefs::agent {

Readable ask_if_readable(std::uint64_t address, std::uint64_t size) {
  if (address < kPageSize || address + size < address) return Readable::kNo;
  for (std::uint64_t at = address / 8 * 8; at < address + size; at += kPageSize - at % kPageSize) {
    // The kernel loads the mask before it finds that there is no such way to apply one.
    constexpr int kNoSuchWay = -1;
    const long result = try_call(HandlerCall::kSignalMask, kNoSuchWay, at, nullptr, 8);
    if (result != -EINVAL) return result == -EFAULT ? Readable::kNo : Readable::kUnknown;
  }
  return Readable::kYes;
}

void heed_engine() {
  const Guard& guard = process.guard();
  if (const Hazards hazards = guard.hazards; (hazards & ~process.hazards) != 0) {
    if ((hazards & ~process.hazards & kTakesMemory) != 0) stop_direct_loads(guard.memory_hazard);
    process.hazards.fetch_or(hazards);
    gate.withdraw_quick_path();
  }
  const std::uint32_t lapses = guard.lapses.load();
  const std::uint64_t lapse = std::uint64_t{gate.session.load()} << 32 | lapses;
  if (lapses == 0 || process.last_lapse.load() == lapse) return;
  doubt_watched_memory();
  process.tsc_in_doubt = true;
  process.last_lapse = lapse;  // last, so that no other thread goes ahead of the doubt
}

void report_shortfall(std::uint32_t shortfall) {
  constexpr std::uint32_t kOfCaution = GuardReport::kFetchForbidden | GuardReport::kTimeUnknown;
  if ((shortfall & kOfCaution) != 0 && is_ahead_of_hooks()) shortfall = GuardReport::kAheadOfHooks;
  std::atomic<std::uint32_t>& reported = process.data->guard.shortfalls;
  if ((reported.load(std::memory_order_relaxed) & shortfall) == 0) reported.fetch_or(shortfall);
}

bool Backoff::wait() {
  // In rounds of a spin. A nap takes about as long as this many.
  constexpr std::uint32_t kNap = 1U << 12;
  constexpr std::uint32_t kLimit = 1U << 26;
  const timespec nap{0, 50'000};
  const std::uint32_t never = 0;
  const bool napped = spent_ >= kNap &&
                      try_call(HandlerCall::kFutex, &never, FUTEX_WAIT_PRIVATE, 0, &nap) != -ENOSYS;
  if (!napped) machine::relax();
  spent_ += napped ? kNap : 1;
  return spent_ < kLimit;
}

}  // namespace utracefs::agent
