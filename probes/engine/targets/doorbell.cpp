#include "probes/engine/targets/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <utility>

namespace utracefs::probes {

Doorbell::Doorbell(Loop& loop, std::atomic<std::uint32_t>& word, Loop::Task on_ring) : word_(word) {
  state_->on_ring = std::move(on_ring);
  thread_ = std::thread([this, &loop, heard = word.load()] { listen(loop, heard); });
}

Doorbell::~Doorbell() {
  state_->has_stopped = true;
  // A target may put the word back, so one wake-up is not enough.
  while (!state_->has_ended) {
    ::syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX);
    state_->is_posted = false;
    state_->is_posted.notify_one();
    std::this_thread::yield();
  }
  thread_.join();
}

void Doorbell::listen(Loop& loop, std::uint32_t heard) {
  while (!state_->has_stopped) {
    ::syscall(SYS_futex, &word_, FUTEX_WAIT, heard, nullptr);
    const std::uint32_t now = word_.load();
    if (std::exchange(heard, now) == now) continue;
    state_->is_posted = true;
    loop.post([state = state_] {
      if (!state->has_stopped) state->on_ring();
      state->is_posted = false;
      state->is_posted.notify_one();
    });
    state_->is_posted.wait(true);
  }
  state_->has_ended = true;
}

}  // namespace utracefs::probes
