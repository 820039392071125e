#pragma once

#include <deque>

#include "probes/async/latch.h"

namespace utracefs {

/// Lets only so many jobs into a step at once, in the order of their asking. For the strand.
class Turnstile {
  struct State;

 public:
  /// A place in the queue, and then inside. It is given up with this object.
  class Ticket {
   public:
    explicit Ticket(std::shared_ptr<State> state) : state_(std::move(state)) {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() {
      if (!admitted.is_set()) return;
      ++state_->room;
      state_->admit();
    }

    const Latch admitted;

   private:
    std::shared_ptr<State> state_;
  };

  explicit Turnstile(int room) { state_->room = room; }

  std::shared_ptr<Ticket> ask() {
    auto ticket = std::make_shared<Ticket>(state_);
    state_->queue.push_back(ticket);
    state_->admit();
    return ticket;
  }

 private:
  struct State {
    void admit() {
      for (; room > 0 && !queue.empty(); queue.pop_front()) {
        if (const auto ticket = queue.front().lock()) {
          --room;
          ticket->admitted.set();
        }
      }
    }

    int room = 0;
    std::deque<std::weak_ptr<Ticket>> queue;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace utracefs
