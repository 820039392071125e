#pragma once

// Asio 1.74 uses std::exchange without including this.
#include <utility>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/io_context_strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <deque>

#include "probes/base/loop.h"

namespace utracefs {

/// For this folder's sources only.
struct Loop::State {
  /// Enough that one huge file does not hold up the analysis of others.
  static constexpr int kWorkers = 3;

  /// Runs `task` after those that asked before it, with a look for input between any two.
  void take_turn(Task task);
  void next_turn();
  /// Whether `errand` may be set: the loop's thread is at hand, and no other job wants a turn.
  bool takes_errand() const { return is_at_hand && !errand && turns.size() <= 1; }

  boost::asio::io_context context{1};
  boost::asio::io_context::strand strand{context};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keep_running{
      context.get_executor()};
  std::deque<Task> turns;
  /// Under run_with_deputy(), work that the loop's thread does after the present task.
  Task errand;
  bool is_at_hand = false;
  /// Started on first use, so that a caller can fork before.
  std::unique_ptr<boost::asio::thread_pool> workers;
};

}  // namespace utracefs
