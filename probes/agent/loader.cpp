#include "probes/agent/loader.h"

#include <cerrno>
#include <ctime>

#include "probes/agent/survey.h"
#include "probes/libc/link_map.h"
#include "probes/libc/version.h"

namespace utracefs::agent {
namespace {

constexpr long kNapsPerSecond = 100;

/// Waits while `word` has `value`, unless the engine is dead or gives no sign of life.
void wait_for_engine(const std::atomic<std::uint32_t>& word, std::uint32_t value) {
  const Control& control = *process.control;
  const timespec nap{0, 1'000'000'000 / kNapsPerSecond};
  std::uint32_t heartbeat = control.heartbeat.load();
  long naps = 0;
  while (word.load() == value && gate.is_open() && process.engine_lives() &&
         naps < kPatienceSeconds * kNapsPerSecond) {
    const long result = system_call(SYS_futex, &word, FUTEX_WAIT, value, &nap);
    if (result != -EINTR) ++naps;
    if (const std::uint32_t now = control.heartbeat.load(); now != heartbeat) {
      heartbeat = now;
      naps = 0;
    }
  }
}

/// The engine stores to its side of each pair of flags before it loads ours, as we do here, so at
/// least one of us sees the other.
void report_change() {
  const Control& control = *process.control;
  Loader& loader = process.data->loader;
  const std::uint32_t done = control.loader_done.load();
  const std::uint32_t serial = loader.serial.load() + 1;
  loader.waiting.store(control.watch_loader.load() != 0 ? serial : 0);
  loader.serial.store(serial);
  if (control.watch_loader.load() != 0) {
    wait_for_engine(control.loader_done, done);
    // The engine may have been answering an earlier change.
    if (const std::uint32_t now = control.loader_done.load(); now != done && now != serial) {
      wait_for_engine(control.loader_done, now);
    }
  }
  loader.waiting.store(0);
  wait_for_engine(control.patching, 1);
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
  if (loader_is(r_debug::RT_DELETE) || !gate.is_open()) LentPreinitArray::forget();
  if (!loader_is(r_debug::RT_DELETE)) forget_unloaded_modules();
  if (!gate.is_open()) return;
  Loader& loader = process.data->loader;
  if (loader_is(r_debug::RT_DELETE)) {
    loader.unloading.store(1);
    wait_for_engine(process.control->patching, 1);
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
  if (!gate.is_open() || process.data->loader.relocating.load() == 0) return;
  resolve_ifuncs();
  process.data->loader.relocating.store(0);
  report_change();
}

}  // namespace utracefs::agent
