#include "probes/async/job.h"

#include <gtest/gtest.h>

#include <atomic>
#include <string>
#include <thread>

namespace utracefs {
namespace {

class JobTest : public testing::Test {
 protected:
  void run_until_logged(std::size_t size) {
    loop_.run_until([&] { return log_.size() >= size; });
  }

  Job<> log_wait(Jobs& jobs, Latch latch, Cancellation cancellation,
                 std::optional<Jobs::Clock::time_point> deadline = std::nullopt) {
    log_ += 'w';
    const bool set = co_await jobs.wait(latch, cancellation, deadline);
    log_ += set ? 'y' : 'n';
  }

  Job<> log_turns(char name) {
    for (int turn = 0; turn < 3; ++turn) {
      co_await jobs_.yield();
      log_ += name;
    }
  }

  Job<> log_results(Workers* workers) {
    const auto own_id = [] { return std::this_thread::get_id(); };
    const std::thread::id worker = co_await jobs_.offload(own_id, workers);
    log_ += worker != own_id() ? 'o' : '?';
    const auto at_once = [](const auto& give) { give('a'); };
    const std::optional<char> result = co_await jobs_.result_of<char>(at_once);
    log_ += result.value_or('?');
  }

  /// Logs whether `work` ran on the loop's thread, and then stops the loop.
  Job<> log_errand(Workers* workers, std::function<void()> work) {
    const auto errand = [work] {
      work();
      return std::this_thread::get_id();
    };
    const std::thread::id worker = co_await jobs_.offload(errand, workers);
    log_ += worker == loop_thread_ ? 'h' : 'o';
    loop_.stop();
  }

  const std::thread::id loop_thread_ = std::this_thread::get_id();
  Loop loop_;
  Jobs jobs_{loop_};
  std::string log_;
};

TEST_F(JobTest, AWaitEndsByItsLatchItsCancellationOrItsDeadline) {
  const Latch latch;
  const Cancellation cancellation;
  jobs_.start(log_wait(jobs_, latch, {}));
  jobs_.start(log_wait(jobs_, {}, cancellation));
  run_until_logged(2);
  latch.set();
  cancellation.set();
  run_until_logged(4);
  jobs_.start(log_wait(jobs_, {}, {}, Jobs::Clock::now()));
  run_until_logged(6);
  EXPECT_EQ(log_, "wwynwn");
}

TEST_F(JobTest, NoJobGoesOnOnceItsOwnerHasGone) {
  const Latch latch;
  {
    Jobs brief(loop_);
    brief.start(log_wait(brief, latch, {}));
    run_until_logged(1);
    latch.set();
    brief.start(log_wait(brief, latch, {}));
  }
  jobs_.start(log_turns('t'));
  run_until_logged(4);
  EXPECT_EQ(log_, "wttt");
}

TEST_F(JobTest, ALoneShortErrandWakesNoWorker) {
  Workers workers(1, Workers::Errands::kMostlyShort);
  jobs_.start(log_errand(&workers, [] {}));
  ASSERT_TRUE(loop_.run_with_deputy());
  EXPECT_EQ(log_, "h");
}

TEST_F(JobTest, TasksRunWhileTheLoopsThreadIsBlockedEvenAfterAStop) {
  Workers workers(1, Workers::Errands::kMostlyShort);
  std::atomic<int> served = 0;
  const auto ask = [&] {
    const int before = served;
    loop_.post([&] {
      ++served;
      served.notify_all();
    });
    served.wait(before);
  };
  jobs_.start(log_errand(&workers, [&] {
    ask();
    loop_.stop();
    ask();
  }));
  ASSERT_TRUE(loop_.run_with_deputy());
  EXPECT_EQ(served, 2);
}

TEST_F(JobTest, AJobThatStartsSoonBeginsAtOnceIfAnEarlierOneHasEnded) {
  const Latch set;
  set.set();
  const Latch late;
  jobs_.start_soon(log_wait(jobs_, set, {}));
  run_until_logged(2);
  jobs_.start_soon(log_wait(jobs_, set, {}));
  jobs_.start_soon(log_wait(jobs_, late, {}));
  EXPECT_EQ(log_, "wywyw");

  jobs_.start_soon(log_turns('t'));
  run_until_logged(8);
  late.set();
  run_until_logged(9);
  jobs_.start_soon(log_wait(jobs_, {}, {}));
  EXPECT_EQ(log_, "wywywtttyw");
}

TEST_F(JobTest, JobsThatYieldTakeTurns) {
  jobs_.start(log_turns('a'));
  jobs_.start(log_turns('b'));
  run_until_logged(6);
  EXPECT_EQ(log_, "ababab");
}

TEST_F(JobTest, ResultsComeBackFromWorkersAndCallbacks) {
  Workers workers(1);
  jobs_.start(log_results(nullptr));
  run_until_logged(2);
  jobs_.start(log_results(&workers));
  run_until_logged(4);
  EXPECT_EQ(log_, "oaoa");
}

}  // namespace
}  // namespace utracefs
