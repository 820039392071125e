#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "probes/base/loop.h"

namespace utracefs::probes {

/// Calls back on the strand after a target has moved a shared word and woken it as a futex.
///
/// Rings that come before the callback has run share it, so a target cannot flood the strand.
class Doorbell {
 public:
  /// The word outlives this.
  Doorbell(Loop& loop, std::atomic<std::uint32_t>& word, Loop::Task on_ring);
  ~Doorbell();
  Doorbell(const Doorbell&) = delete;
  Doorbell& operator=(const Doorbell&) = delete;

 private:
  struct State {
    Loop::Task on_ring;
    std::atomic<bool> is_posted = false;
    std::atomic<bool> has_stopped = false;
    std::atomic<bool> has_ended = false;
  };

  void listen(Loop& loop, std::uint32_t heard);

  std::atomic<std::uint32_t>& word_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::thread thread_;
};

}  // namespace utracefs::probes
