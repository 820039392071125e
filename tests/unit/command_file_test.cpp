#include "fs/tree/command_file.h"

#include <gmock/gmock.h>

#include <optional>

namespace utracefs::fs::command_file_test {
namespace {

using testing::ElementsAre;

/// Notes its commands. It fails "bad", and has "slow" wait for the test.
class Commands : public CommandFile, public testing::Test {
 protected:
  struct Runner final : CommandRunner {
    explicit Runner(Commands& owner) : test(owner) {}

    Job<Result<void>> run(Request& request, std::string_view command) override {
      test.seen_.emplace_back(command);
      if (command == "slow") return request.wait(test.resumed_);
      return finished(command == "bad" ? Error{ENOENT, {}} : Result<void>());
    }
    void on_refused(std::string_view command) override { test.refused_ = command; }

    Commands& test;
  };

  Job<Result<std::string>> read(Request& /*request*/) override { return finished_read(Error{}); }
  std::unique_ptr<CommandRunner> runner(pid_t /*writer*/) override {
    return std::make_unique<Runner>(*this);
  }

  template <typename T>
  Job<> note_code(Job<Result<T>> job) {
    const Result<T> result = co_await std::move(job);
    code_ = result ? 0 : result.error().code;
  }

  void begin(std::string text) {
    code_.reset();
    text_ = std::move(text);
    jobs_.start(note_code(handle_.write(request_, text_)));
  }
  void finish() {
    loop_.run_until([this] { return code_.has_value(); });
  }
  void send(std::string text) {
    begin(std::move(text));
    finish();
  }

  Loop loop_;
  Jobs jobs_{loop_};
  Request request_{jobs_, 0};
  CommandHandle handle_{*this};
  std::string text_;
  std::vector<std::string> seen_;
  std::string refused_;
  Latch resumed_;
  std::optional<int> code_;
};

TEST_F(Commands, WaitForOneThatFinishesLaterAndStopAtAFailure) {
  begin("one\nslow\ntwo # comment\n \r\nbad\nthree\n");
  loop_.run_until([this] { return seen_.size() == 2; });
  EXPECT_EQ(code_, std::nullopt);
  resumed_.set();
  finish();
  EXPECT_THAT(seen_, ElementsAre("one", "slow", "two ", "bad"));
  EXPECT_EQ(code_, ENOENT);
  EXPECT_EQ(refused_, "bad");
}

TEST_F(Commands, GoOnAfterAnInterrupt) {
  begin("slow\nlast\n");
  request_.interrupt();
  loop_.run_until([this] { return !seen_.empty(); });
  resumed_.set();
  finish();
  EXPECT_EQ(code_, 0);
}

TEST_F(Commands, GiveWayAndStopWhenCancelled) {
  std::string text;
  for (int line = 0; line < 200'000; ++line) text += "x\n";
  begin(text);
  loop_.run_until([this] { return !seen_.empty(); });
  request_.cancel();
  finish();
  EXPECT_LT(seen_.size(), 200'000U);
  EXPECT_EQ(code_, EINTR);
}

TEST_F(Commands, TakeNoStackForEachLine) {
  std::string text;
  for (int line = 0; line < 200'000; ++line) text += "x\n";
  send(text);
  EXPECT_EQ(seen_.size(), 200'000U);
  EXPECT_EQ(code_, 0);
}

TEST_F(Commands, JoinALineThatBlocksCutInTwo) {
  send(std::string(4096 - 3, '\n') + "fir");
  send("st" + std::string(4096 - 6, '\n') + "last");
  EXPECT_THAT(seen_, ElementsAre("first"));
  code_.reset();
  jobs_.start(note_code(handle_.flush(request_)));
  finish();
  EXPECT_EQ(code_, 0);
  EXPECT_THAT(seen_, ElementsAre("first", "last"));
}

TEST_F(Commands, DoNotRunAgainWhenAFailedBlockIsRetried) {
  send(std::string(4096 - 3, '\n') + "fir");
  send("st\nbad\n");
  send("st\nbad\n");
  EXPECT_THAT(seen_, ElementsAre("first", "bad"));
  EXPECT_EQ(code_, ENOENT);
}

}  // namespace
}  // namespace utracefs::fs::command_file_test
