#include "probes/engine/targets/untraced_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "probes/base/task.h"

namespace utracefs::probes {
namespace {

using agent::Notes;

/// Past so many programs, those that have been named may be named again.
constexpr std::size_t kMaxNamedPrograms = 4096;
/// More than can be noted between two collections, and too little to overflow the count.
constexpr std::int64_t kMaxNotesAtOnce = std::int64_t{1} << 30;

std::string_view outcome_of(agent::Obstacle obstacle) {
  using enum agent::Obstacle;
  switch (obstacle) {
    case kStatic:
      return "is not traced: it is statically linked";
    case kPrivileged:
      return "is not traced: it is setuid, setgid or has capabilities; attach as root";
    case k32Bit:
      return "is not traced: it is a 32-bit program";
    case kOtherProcessor:
      return "is not traced: it is for another processor";
    case kOtherLibc:
      return "is not traced: its C library is not glibc";
    case kOldGlibc:
      return "is not traced: its glibc is older than 2.28";
    case kUnknownProgram:
      return "is not traced: its file cannot be read, or is neither ELF nor a script";
    case kAgentOutOfReach:
      return "is not traced: it cannot preload the agent's file from its root or as its user";
    case kEngineOutOfReach:
      return "is not traced: it cannot reach the daemon, as from another network namespace";
    case kFilter:
      return "is not traced: its seccomp filter might kill the agent; if it will not, write 1 to "
             "utracefs/trust_seccomp";
    case kAddressLimit:
      return "is not traced: RLIMIT_AS leaves too little room for the agent";
    case kDataLimit:
      return "is not traced: RLIMIT_DATA leaves too little room for the agent";
    case kStackLimit:
      return "is not traced: RLIMIT_STACK leaves too little room for the agent";
    case kDescriptorLimit:
      return "is not traced: RLIMIT_NOFILE leaves the agent too few descriptors";
    case kFullEnvironment:
      return "is not traced: its environment has no room for the agent's variables";
    case kForkedInHandler:
      return "is not traced: a signal handler forked it in the middle of a hit";
    case kNoAnswer:
      return "is not traced: the daemon was stopped, or did not answer; attach to it";
    case kNoMemory:
      return "is not traced: its agent could not map its memory";
    case kLateLibrary:
      return "loaded this library while the daemon was stopped or did not answer; hits in it "
             "were missed until the daemon went on";
    case kManyModules:
      return "has over 4096 modules; the IFUNCs of the rest may take no probes";
    case kManyArenas:
      return "has modules in over 32 distant parts of its memory; the rest take no probes";
    case kManyIfuncs:
      return "has over 2048 IFUNCs; the rest may take no probes";
    case kLateStart:
      return "ran its libraries' constructors before the probes were armed, since one of them is "
             "linked with -z initfirst, as libpthread is before glibc 2.34";
    case kNone:
      break;
  }
  return "is not traced: its agent gave no reason";
}

template <std::size_t kSize>
std::string_view bounded_text(const char (&text)[kSize]) {
  return {text, strnlen(text, kSize)};
}

/// An exec renames its thread once it can no longer fail.
bool may_still_fail(const Notes::Slot& slot) {
  const std::string stat = read_task_file(slot.tid, "stat");
  const char state = state_letter(stat);
  return (state == 'R' || state == 'D') &&
         stat.starts_with(fmt::format("{} ({}) ", slot.tid, bounded_text(slot.thread_name)));
}

}  // namespace

Result<UntracedLog> UntracedLog::create(Notice notice) {
  auto region =
      SharedRegion::create("utracefs-notes", Notes::kSize, SharedRegion::Access::kOthersWrite);
  UTRACEFS_TRY(region);
  UntracedLog log(*std::move(region), std::move(notice));
  log.notes().canary = Notes::kCanary;
  return log;
}

void UntracedLog::collect() {
  Notes& shared = notes();
  if (shared.canary != Notes::kCanary) {
    // Another thread reads the doorbell, which works from any value.
    constexpr std::size_t kKept = offsetof(Notes, doorbell) + sizeof shared.doorbell;
    std::memset(region_.bytes() + kKept, 0, Notes::kSize - kKept);
    shared.canary = Notes::kCanary;
    notice_("a target has overwritten the notes on untraced processes; some may go unreported");
  }
  shared.engine_pid.store(pid_);
  shared.awaited_since.store(0);
  count_ += std::clamp(shared.count.exchange(0), -kMaxNotesAtOnce, kMaxNotesAtOnce);
  count_ = std::max<std::int64_t>(count_, 0);

  std::vector<std::pair<std::uint32_t, Notes::Slot>> taken;
  for (std::size_t i = 0; i < Notes::kSlots; ++i) {
    std::uint32_t state = shared.states[i].load(std::memory_order_acquire);  // pairs with fill_slot
    if (state % Notes::kPhases < Notes::kBeforeExec) continue;
    const Notes::Slot slot = shared.slots[i];
    if (state % Notes::kPhases == Notes::kBeforeExec && may_still_fail(slot)) continue;
    // This fails if the writer has taken its note back, and then the copy may be torn.
    if (shared.states[i].compare_exchange_strong(state, Notes::kFree)) {
      taken.emplace_back(state, slot);
    }
  }
  std::ranges::sort(taken, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [state, slot] : taken) name(slot.pid, slot.note, outcome_of(slot.note.obstacle));
  if (const std::int32_t more = shared.without_slot.exchange(0); more > 0) {
    notice_(fmt::format("{} more processes were not traced, too many at once to name", more));
  }
}

void UntracedLog::add(pid_t pid, const agent::Note& note) {
  ++count_;
  name(pid, note, outcome_of(note.obstacle));
}

void UntracedLog::add_refused(pid_t pid, const agent::Note& note, std::string_view reason) {
  ++count_;
  name(pid, note, fmt::format("is not traced: {}", reason));
}

void UntracedLog::name(pid_t pid, const agent::Note& note, std::string_view outcome) {
  if (named_.size() == kMaxNamedPrograms) named_.clear();
  const auto [text, is_new] =
      named_.insert(fmt::format("({}) {}", bounded_text(note.file), outcome));
  if (is_new) notice_(fmt::format("process {} {}", pid, *text));
}

}  // namespace utracefs::probes
