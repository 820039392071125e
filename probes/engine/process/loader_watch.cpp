#include "probes/engine/process/loader_watch.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <climits>

#include "probes/libc/loaded_files.h"

namespace utracefs::probes {
namespace {

void wake_waiters(const std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
}

}  // namespace

LoaderState LoaderWatch::View::read() const {
  const agent::Loader& loader = shared->data().loader;
  return {loader.serial.load(), loader.unloads.load(), loader.relocating.load() != 0};
}

bool LoaderWatch::View::has_unloaded_since(LoaderState state) const {
  const agent::Loader& loader = shared->data().loader;
  return !distrusted && (loader.unloading.load() != 0 || loader.unloads.load() != state.unloads);
}

LoaderWatch::Pin::Pin(std::shared_ptr<const SharedMemory> shared) : shared_(std::move(shared)) {
  shared_->control().patching.store(1);
}

LoaderWatch::Pin::~Pin() {
  shared_->control().patching.store(0);
  wake_waiters(shared_->control().patching);
}

void LoaderWatch::note_list(LoaderState state, std::uint64_t first_new_id) {
  // Each unload moves the serial once. Any further move was a load that we did not hold up.
  if (state.relocating && known_ &&
      state.serial - known_->serial == state.unloads - known_->unloads + 1) {
    caught_ = {state.serial, first_new_id};
  }
  known_ = state;
  in_doubt_ = false;
}

Result<std::shared_ptr<LoaderWatch::Pin>> LoaderWatch::pin() {
  // The flag is stored before the loader's are loaded, as in the agent's report_change.
  std::shared_ptr<Pin> pin = pin_.lock();
  if (!pin) pin_ = pin = std::make_shared<Pin>(view_.shared);
  reassure();
  if (has_unloaded()) return loader_is_busy();
  return pin;
}

bool LoaderWatch::is_unentered(std::uint64_t id) const {
  const agent::Loader& loader = view_.shared->data().loader;
  return caught_ && id >= caught_->first_id &&
         loader.waiting.load() == caught_->serial + (loader.relocating.load() != 0 ? 0 : 1);
}

void LoaderWatch::set_waiting(bool waits) const {
  view_.shared->control().watch_loader = waits ? 1 : 0;
}

void LoaderWatch::release() const {
  std::atomic<std::uint32_t>& done = view_.shared->control().loader_done;
  if (known_ && done.exchange(known_->serial) != known_->serial) wake_waiters(done);
}

void LoaderWatch::reassure() const { view_.shared->control().heartbeat.fetch_add(1); }

}  // namespace utracefs::probes
