#include "probes/agent/loader.h"

#include <cerrno>
#include <ctime>

#include "probes/agent/notes.h"
#include "probes/agent/permissions.h"
#include "probes/agent/session.h"
#include "probes/agent/survey.h"
#include "probes/libc/link_map.h"
#include "probes/libc/version.h"

namespace utracefs::agent {
namespace {

/// Returns false if a signal has cut it short. It spins where a filter may forbid the call.
bool nap_while(const std::atomic<std::uint32_t>& word, std::uint32_t value, timespec nap) {
  constexpr long kNanosecondsPerSpin = 20;
  const long result = try_call(HandlerCall::kFutex, &word, FUTEX_WAIT, value, &nap);
  long spins = result == -ENOSYS ? nap.tv_nsec / kNanosecondsPerSpin : 0;
  while (spins-- > 0 && word.load() == value) machine::relax();
  return result != -EINTR;
}

/// Waits while `word` has `value`. Returns false if the patience has run out.
bool wait_for_engine(const std::atomic<std::uint32_t>& word, std::uint32_t value,
                     Patience patience) {
  const Control& control = *process.control;
  std::uint32_t heartbeat = control.heartbeat.load();
  while (word.load() == value && is_target() && process.engine_lives()) {
    if (nap_while(word, value, patience.next_nap())) patience.note_nap();
    if (const std::uint32_t now = control.heartbeat.load(); now != heartbeat) {
      heartbeat = now;
      patience.note_sign_of_life();
    }
    if (word.load() == value && patience.has_run_out()) return false;
  }
  return true;
}

/// An engine that was stopped in the middle of a batch will finish it, so this has no time-out.
void wait_for_patches() {
  const std::atomic<std::uint32_t>& patching = process.control->patching;
  const timespec nap{0, 10'000'000};
  for (std::uint32_t pins = patching.load(); pins != 0 && is_target() && process.engine_lives();
       pins = patching.load()) {
    nap_while(patching, pins, nap);
  }
}

bool ring_doorbell() {
  notes->doorbell.fetch_add(1);
  return !failed(try_call(HandlerCall::kFutex, &notes->doorbell, FUTEX_WAKE, 1));
}

/// The engine stores to its side of each pair of flags before it loads ours, as we do here, so at
/// least one of us sees the other. Returns false if the engine has been waited for in vain.
bool report_change() {
  const Control& control = *process.control;
  Loader& loader = process.data->loader;
  const std::uint32_t done = control.loader_done.load();
  const std::uint32_t serial = loader.serial.load() + 1;
  // Even with nothing enabled, a library needs its hooks before it runs.
  const bool may_ring = process.may_call(HandlerCall::kFutex);
  loader.waiting.store(may_ring || control.watch_loader.load() != 0 ? serial : 0);
  loader.serial.store(serial);
  bool answered = true;
  if ((may_ring && ring_doorbell()) || control.watch_loader.load() != 0) {
    const Patience patience(process.may_call_kernel() ? notes->engine_pid.load() : 0,
                            shared_mood());
    answered = wait_for_engine(control.loader_done, done, patience);
    // The engine may have been answering an earlier change.
    if (const std::uint32_t now = control.loader_done.load(); now != done && now != serial) {
      answered = wait_for_engine(control.loader_done, now, patience);
    }
    share_outcome(answered);
  }
  loader.waiting.store(0);
  wait_for_patches();
  return answered;
}

/// Before glibc 2.31, no hook comes between dlopen's relocations and its constructors. But dlopen
/// honours a DT_PREINIT_ARRAY, which no library has, so the agent lends one to the new module.
class LentPreinitArray {
 public:
  /// The loader is about to append modules to its list.
  static void expect_module() {
    last_old_ = find_own_module();
    while (last_old_->l_next != nullptr) last_old_ = last_old_->l_next;
  }

  static void lend() {
    link_map* const module = last_old_ != nullptr ? last_old_->l_next : nullptr;
    last_old_ = nullptr;
    lent_ = module != nullptr ? libc::noted_entry(*module, DT_PREINIT_ARRAY) : nullptr;
    if (lent_ == nullptr || *lent_ != nullptr) return;
    static void (*const kArray[])() = {take_back};
    array_ = {DT_PREINIT_ARRAY, {reinterpret_cast<std::uint64_t>(kArray) - module->l_addr}};
    static constexpr ElfW(Dyn) kSize = {DT_PREINIT_ARRAYSZ, {sizeof kArray}};
    *lent_ = &array_;
    *libc::noted_entry(*module, DT_PREINIT_ARRAYSZ) = &kSize;
  }

  static void forget() { last_old_ = nullptr; }

 private:
  static void take_back() {
    *lent_ = nullptr;
    on_modules_relocated();
  }

  static inline link_map* last_old_;
  static inline const ElfW(Dyn) * *lent_;
  static inline ElfW(Dyn) array_;
};

}  // namespace

void on_loader_state() {
  if (loader_is(r_debug::RT_ADD)) {
    if (glibc_release < libc::kGuardedConstructorsRelease) LentPreinitArray::expect_module();
    return;
  }
  if (loader_is(r_debug::RT_DELETE) || !is_target()) LentPreinitArray::forget();
  if (!loader_is(r_debug::RT_DELETE)) forget_unloaded_modules();
  if (!is_target()) return;
  Loader& loader = process.data->loader;
  if (loader_is(r_debug::RT_DELETE)) {
    loader.unloading.store(1);
    wait_for_patches();
  } else if (loader.unloading.load() != 0) {
    // Nothing is to be armed, so there is no need to wait.
    loader.unloads.fetch_add(1);
    loader.relocating.store(0);
    loader.serial.fetch_add(1);
    loader.unloading.store(0);
  } else {
    reserve_arenas();
    LentPreinitArray::lend();
    loader.relocating.store(1);
    report_change();
  }
}

void on_modules_relocated() {
  if (!is_target() || process.data->loader.relocating.load() == 0) return;
  const char* const library = first_new_module();
  resolve_ifuncs();
  note_survey_limits();
  process.data->loader.relocating.store(0);
  if (!report_change()) leave_note(Obstacle::kLateLibrary, library);
}

}  // namespace utracefs::agent
