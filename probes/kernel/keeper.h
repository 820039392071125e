#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "probes/kernel/timeline.h"

namespace utracefs::probes::kernel {

/// The thread that changes the kernel's events, so that nobody else waits for a grace period.
///
/// Requests go first. Between them it tidies, one event at a time, so a request never waits for
/// more than one step of a teardown. Its members return at once, and call back on its thread.
class Keeper {
 public:
  using Events = std::vector<std::shared_ptr<Event>>;
  using Results = std::vector<Result<void>>;

  /// Both must outlive it. `hurry` asks for a call of Timeline::advance.
  Keeper(const Tracefs& tracefs, Timeline& timeline, std::function<void()> hurry)
      : tracefs_(tracefs), timeline_(timeline), hurry_(std::move(hurry)) {}
  /// Drops the tidying, and leaves what is in the kernel to ~Tracefs.
  ~Keeper();

  /// Makes the instance, and enables `events` before it returns.
  Result<void> start(const Events& events);

  void define(std::shared_ptr<Event> event, std::function<void(Result<void>)> done);
  /// Defines those that need it first.
  void enable(Events events, std::function<void(Results)> done);
  /// Disables the events that have no user, and removes those that are retired.
  void tidy(std::function<void(Result<void>)> done);

 private:
  /// An event that the kernel has.
  struct State {
    bool is_enabled = false;
    std::uint32_t last_instance = 0;  ///< The latest in which it has been enabled.
  };
  using Step = std::function<void()>;

  void request(Step step);
  void run();
  Result<void> define_now(const std::shared_ptr<Event>& event);
  Result<void> enable_now(const std::shared_ptr<Event>& event);
  Result<Directory> open_instance(std::uint32_t serial);
  void plan_tidying(std::vector<std::function<void(Result<void>)>> waiting);
  void disable_if_unused(const std::shared_ptr<Event>& event);
  Result<void> hand_over();
  void remove_instance(std::shared_ptr<Directory> instance);
  Result<void> remove(const std::shared_ptr<Event>& event);

  const Tracefs& tracefs_;
  Timeline& timeline_;
  std::function<void()> hurry_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Step> requests_;  ///< Under `mutex_`. All that follows is the thread's.

  std::vector<std::function<void(Result<void>)>> waiting_for_tidying_;
  bool is_stopping_ = false;
  std::deque<Step> tidying_;
  std::map<std::shared_ptr<Event>, State> events_;
  std::optional<Directory> instance_;
  std::uint32_t instance_serial_ = 1;
  std::thread thread_;
};

}  // namespace utracefs::probes::kernel
