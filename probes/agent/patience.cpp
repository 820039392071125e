#include "probes/agent/patience.h"

#include "probes/agent/notes.h"
#include "probes/agent/process.h"
#include "probes/libc/raw_file.h"

namespace utracefs::agent {
namespace {

/// How long an engine that is not seen to run has for its first sign of life.
constexpr int kHopefulMs = 1000;
constexpr int kDoubtfulMs = 30;
/// strace stops its subject too, but only for moments.
constexpr int kDebuggedMs = 300;
/// An engine that is stopped in the middle of our job counts on us to be there when it goes on.
constexpr int kInterruptedMs = 1000;

/// The letter of /proc/PID/stat, or 0.
char state_of(std::uint32_t task) {
  if (task == 0) return 0;
  char buffer[64];
  libc::TextBuilder(buffer) << "/proc/" << task << "/stat";
  const std::string_view stat = libc::read_start(buffer, buffer);
  const std::size_t name_end = stat.rfind(')');
  return name_end != stat.npos && name_end + 2 < stat.size() ? stat[name_end + 2] : '\0';
}

}  // namespace

void Patience::note_sign_of_life() {
  heard_ = true;
  silent_ms_ = idle_ms_ = stopped_ms_ = 0;
}

bool Patience::has_run_out() {
  const char state = state_of(engine_task_);
  if (state == 'R' || state == 'D') idle_ms_ = 0;
  if (state != 't' && state != 'T') stopped_ms_ = 0;
  const int allowed_stop = heard_ ? kInterruptedMs : state == 'T' ? 0 : kDebuggedMs;
  return stopped_ms_ > allowed_stop || silent_ms_ >= kPatienceSeconds * 1000 ||
         (!heard_ && idle_ms_ >= (mood_ == Mood::kHopeful ? kHopefulMs : kDoubtfulMs));
}

Patience::Mood shared_mood() {
  const bool given_up = notes != nullptr && notes->awaited_since.load() == Notes::kLongAgo;
  return given_up ? Patience::Mood::kDoubtful : Patience::Mood::kHopeful;
}

Patience::Mood mood_for_new_program() {
  timespec time{};  // by the one clock that time namespaces share
  system_call(SYS_clock_gettime, CLOCK_REALTIME, &time);
  const auto now = static_cast<std::uint64_t>(time.tv_sec * 1000 + time.tv_nsec / 1'000'000);
  std::uint64_t since = 0;
  const bool first = notes->awaited_since.compare_exchange_strong(since, now);
  return !first && since + kHopefulMs <= now ? Patience::Mood::kDoubtful : Patience::Mood::kHopeful;
}

void share_outcome(bool answered) {
  if (notes != nullptr) notes->awaited_since.store(answered ? 0 : Notes::kLongAgo);
}

}  // namespace utracefs::agent
