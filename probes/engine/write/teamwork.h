#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "probes/base/result.h"

namespace utracefs::probes {

/// Short steps that two threads can share out. None is begun after one has failed.
class Teamwork {
 public:
  /// It gets its thread's buffer.
  using Step = std::function<Result<void>(std::vector<std::uint8_t>&)>;

  void add(Step step) { steps_.push_back({std::move(step), needed_}); }
  /// The steps that are added from now on begin only when all so far are done.
  void wait_for_those() { needed_ = steps_.size(); }

  Result<void> run() {
    std::vector<std::uint8_t> buffer;
    for (std::size_t i = next_++; i < steps_.size(); i = next_++) {
      while (done_ < steps_[i].needed && !failed_) std::this_thread::yield();
      if (failed_) break;
      if (Result<void> result = steps_[i].step(buffer); !result) {
        failed_ = true;
        return result;
      }
      ++done_;
    }
    return {};
  }

  Result<void> run_on_two_threads() {
    Result<void> others;
    std::thread other([&] { others = run(); });
    const Result<void> own = run();
    other.join();
    return own ? others : own;
  }

 private:
  struct Entry {
    Step step;
    std::size_t needed;  ///< How many must be done first.
  };

  std::vector<Entry> steps_;
  std::size_t needed_ = 0;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::size_t> done_ = 0;
  std::atomic<bool> failed_ = false;
};

}  // namespace utracefs::probes
