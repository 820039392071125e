#include "fs/tree/steps.h"

#include <memory>
#include <utility>

namespace utracefs::fs {
namespace {

class StepRunner : public std::enable_shared_from_this<StepRunner> {
 public:
  StepRunner(Step step, Done done) : step_(std::move(step)), done_(std::move(done)) {}

  void proceed() {
    const Done finish = [self = shared_from_this()](Result<void> result) {
      self->result_ = std::move(result);
      if (std::exchange(self->state_, State::kFinished) == State::kParked) self->proceed();
    };
    while (result_) {
      state_ = State::kStarting;
      if (!step_(finish)) break;
      if (std::exchange(state_, State::kParked) == State::kStarting) return;
    }
    done_(std::move(result_));
  }

 private:
  enum class State : std::uint8_t { kStarting, kParked, kFinished };

  Step step_;
  Done done_;
  Result<void> result_;
  State state_ = State::kFinished;
};

}  // namespace

void run_steps(Step step, Done done) {
  std::make_shared<StepRunner>(std::move(step), std::move(done))->proceed();
}

}  // namespace utracefs::fs
