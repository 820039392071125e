#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "probes/engine/drain/call_summer.h"
#include "probes/engine/drain/merger.h"

namespace utracefs::probes {

/// The thread that empties the targets' rings.
///
/// Handlers never wake it, which would cost them a system call, so it polls while it is active, and
/// goes to sleep soon after. It also holds the mutex by which agents tell that the engine lives.
class Drain {
 public:
  /// Told, on any thread, of a target whose loader has moved or whose memory is corrupt.
  using Attention = std::function<void(pid_t)>;

  Drain(HitConsumer& consumer, SharedRegion liveness, Attention attention);
  ~Drain();

  static Result<SharedRegion> create_liveness();
  CallSummer& summer() { return summer_; }
  int liveness_fd() const { return liveness_.fd(); }
  bool uses_tsc() const { return merger_.uses_tsc(); }
  std::uint64_t tick_rate() const { return merger_.tick_rate(); }

  /// Whether an action is worth waking the thread for, if that is polling anyway.
  enum class Haste : std::uint8_t { kAtLeisure, kAtOnce };
  /// Whether an action waits until what exited threads held has been freed.
  enum class Then : std::uint8_t { kNothing, kTidy };
  enum class Rings : std::uint8_t { kLeave, kDiscard };

  /// None of these waits for a pass.
  void add(std::shared_ptr<Feed> feed);
  /// Its hits so far are still delivered. Discarding gives back the pages of its rings.
  void remove(std::shared_ptr<Feed> feed, Rings rings);
  void set_active(bool active);
  /// See Engine::in_hit_order.
  void mark(std::function<void()> action, Haste haste, Then then = Then::kNothing);

  /// Makes a pass on the calling thread.
  void flush();

 private:
  struct Outcome {
    std::size_t hits = 0;
    bool loader_moved = false;
  };

  void run();
  /// These need `pass_mutex_`.
  Outcome pass(std::size_t most_hits = SIZE_MAX);
  void tidy_feeds();

  HitConsumer& consumer_;
  SharedRegion liveness_;
  Attention attention_;
  CallSummer summer_;

  std::atomic<int> callers_waiting_ = 0;
  std::mutex pass_mutex_;
  Merger merger_;                                  ///< Under `pass_mutex_`.
  std::vector<std::function<void()>> after_tidy_;  ///< Likewise.
  std::vector<std::shared_ptr<Feed>> to_discard_;  ///< Likewise.

  std::mutex state_mutex_;
  std::condition_variable state_changed_;
  bool alive_ = false;   ///< Under `state_mutex_`, as are the next four.
  bool asleep_ = false;  ///< It has stopped polling.
  bool active_ = false;
  bool hurried_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace utracefs::probes
