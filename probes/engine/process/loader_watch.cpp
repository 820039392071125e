#include "probes/engine/process/loader_watch.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <climits>

namespace utracefs::probes {
namespace {

void wake_waiters(const std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
}

}  // namespace

LoaderState LoaderWatch::read() const {
  const agent::Loader& loader = shared_->data().loader;
  return {loader.serial.load(), loader.unloads.load(), loader.relocating.load() != 0};
}

bool LoaderWatch::has_unloaded_since(LoaderState state) const {
  const agent::Loader& loader = shared_->data().loader;
  return !distrusted_ && (loader.unloading.load() != 0 || loader.unloads.load() != state.unloads);
}

LoaderWatch::Pin::Pin(const LoaderWatch& watch) : count_(watch.shared_->control().patching) {
  // The count moves before the loader's flags are loaded, as in the agent's report_change.
  count_.fetch_add(1);
  holds_ = watch.known_ && !watch.has_unloaded_since(*watch.known_);
}

LoaderWatch::Pin::~Pin() {
  count_.fetch_sub(1);
  wake_waiters(count_);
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

bool LoaderWatch::is_unentered(std::uint64_t id) const {
  const agent::Loader& loader = shared_->data().loader;
  return caught_ && id >= caught_->first_id &&
         loader.waiting.load() == caught_->serial + (loader.relocating.load() != 0 ? 0 : 1);
}

void LoaderWatch::set_waiting(bool waits) const { shared_->control().watch_loader = waits ? 1 : 0; }

void LoaderWatch::release() const {
  std::atomic<std::uint32_t>& done = shared_->control().loader_done;
  if (known_ && done.exchange(known_->serial) != known_->serial) wake_waiters(done);
}

void LoaderWatch::reassure() const { shared_->control().heartbeat.fetch_add(1); }

}  // namespace utracefs::probes
