#include "probes/agent/loader.h"

#include <cerrno>
#include <ctime>

#include "probes/agent/survey.h"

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

}  // namespace

void on_loader_state() {
  if (loader_is(r_debug::RT_ADD)) return;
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
