#include "fs/tree/command_file.h"

#include <gmock/gmock.h>

#include <optional>

namespace utracefs::fs::command_file_test {
namespace {

using testing::ElementsAre;

/// Notes its commands. It fails "bad", and leaves "slow" for the test to finish.
class Commands : public CommandFile, public testing::Test {
 protected:
  Result<std::string> read() override { return std::string(); }

  void run(std::string_view command, Done done) override {
    seen_.emplace_back(command);
    if (command == "slow") {
      parked_ = std::move(done);
    } else {
      done(command == "bad" ? Error{ENOENT, {}} : Result<void>());
    }
  }

  void send(std::string_view text) {
    code_.reset();
    handle_->write(text, 0, [this](const Result<std::size_t>& count) {
      code_ = count ? 0 : count.error().code;
    });
  }

  std::unique_ptr<Handle> handle_ = make_handle();
  std::vector<std::string> seen_;
  Done parked_;
  std::optional<int> code_;
};

TEST_F(Commands, WaitForOneThatFinishesLaterAndStopAtAFailure) {
  send("one\nslow\ntwo # comment\n \r\nbad\nthree\n");
  EXPECT_THAT(seen_, ElementsAre("one", "slow"));
  EXPECT_EQ(code_, std::nullopt);
  std::exchange(parked_, nullptr)({});
  EXPECT_THAT(seen_, ElementsAre("one", "slow", "two ", "bad"));
  EXPECT_EQ(code_, ENOENT);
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
  handle_->flush([](const Result<void>& result) { EXPECT_TRUE(result); });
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
