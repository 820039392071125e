#include "fs/calls/shadow_stack.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <string>

namespace utracefs::fs {
namespace {

/// Functions are letters. The log has "f(" for an entry, and then how and when the call ended.
class ShadowStackTest : public testing::Test, protected ShadowStack::Observer {
 protected:
  void enter(char function, std::uint64_t slot) { stack.enter({id(function), slot, ++now}); }
  void tail_call(char function, std::uint64_t slot) {
    stack.enter({id(function), slot, ++now, true, true});
  }
  bool leave(char function, std::uint64_t slot) { return stack.leave(id(function), slot, ++now); }
  static std::uint64_t id(char function) { return static_cast<std::uint64_t>(function); }

  void on_open(const ShadowStack& /*stack*/, OpenCall& call) override {
    log += {static_cast<char>(call.function), '('};
  }
  void on_close(const ShadowStack& /*stack*/, const OpenCall& call, std::uint64_t time,
                CallEnd end) override {
    log += ")!?."[static_cast<int>(end)];
    ends[static_cast<char>(call.function)] = time;
  }

  ShadowStack stack{*this};
  std::uint64_t now = 0;
  std::string log;
  std::map<char, std::uint64_t> ends;
};

TEST_F(ShadowStackTest, PairsRecursionBySlot) {
  enter('f', 900);
  enter('f', 800);
  EXPECT_TRUE(leave('f', 900));
  EXPECT_EQ(log, "f(f(!)");
}

TEST_F(ShadowStackTest, IgnoresAReturnWhoseEntryItDidNotSee) {
  enter('f', 800);
  EXPECT_FALSE(leave('f', 700));
  EXPECT_FALSE(leave('g', 800));
  EXPECT_FALSE(leave('f', 900));
  EXPECT_EQ(log, "f(");
}

TEST_F(ShadowStackTest, NestsATailCallButNotAnotherCallAtTheSameSlot) {
  enter('f', 900);
  tail_call('g', 900);
  leave('g', 900);
  leave('f', 900);
  enter('f', 900);
  tail_call('g', 900);
  enter('h', 900);
  EXPECT_EQ(log, "f(g())f(g(!!h(");
}

TEST_F(ShadowStackTest, EndsThrownCallsAtEachDestructorAndAtTheCatch) {
  enter('c', 900);
  enter('f', 800);
  enter('g', 600);
  stack.begin_throw(++now);
  enter('d', 700);  // of an untraced frame between f and g
  leave('d', 700);
  stack.end_throw(800, 50);
  now = 60;
  enter('h', 500);
  EXPECT_EQ(log, "c(f(g(!d()!h(");
  EXPECT_EQ(ends['f'], 50);
}

TEST_F(ShadowStackTest, EndsCallsAtALongjmpToAKnownBuffer) {
  enter('c', 900);
  stack.set_jump(0x1234, 800);
  enter('f', 800);
  enter('g', 700);
  stack.long_jump(0x1234, 20);
  now = 30;
  enter('h', 100);
  EXPECT_EQ(log, "c(f(g(!!h(");
  EXPECT_EQ(ends['f'], 20);
}

TEST_F(ShadowStackTest, DatesALongjmpToAnUnknownBufferBackFromTheNextHit) {
  enter('c', 900);
  enter('f', 700);
  stack.long_jump(0x1234, 20);
  now = 30;
  leave('c', 900);
  EXPECT_EQ(log, "c(f(!)");
  EXPECT_EQ(ends['f'], 20);
  EXPECT_EQ(ends['c'], 31);
}

TEST_F(ShadowStackTest, NestsAHandlerOnAHigherStackAndJumpsOutOfIt) {
  enter('m', 900);
  stack.set_jump(1, 800);
  enter('f', 800);
  enter('s', 90000);
  stack.set_jump(2, 89000);
  enter('t', 89000);
  stack.long_jump(2, ++now);
  EXPECT_EQ(log, "m(f(s(t(!");
  stack.long_jump(1, ++now);
  leave('m', 900);
  EXPECT_EQ(log, "m(f(s(t(!!!)");
}

TEST_F(ShadowStackTest, LeavesNothingOpenForACallThatIsNotFollowed) {
  stack.enter({id('f'), 900, ++now, false});
  enter('g', 800);
  EXPECT_EQ(log, "f(.g(");
}

TEST_F(ShadowStackTest, PairsNothingAcrossALoss) {
  enter('f', 900);
  stack.forget();
  EXPECT_FALSE(leave('f', 900));
  EXPECT_EQ(log, "f(");
}

TEST_F(ShadowStackTest, EndsAnAbandonedCallWhenItsCalleeHasReturned) {
  enter('f', 900);
  enter('g', 800);
  stack.abandon([](std::uint64_t function) { return function == id('f'); }, ++now);
  EXPECT_EQ(log, "f(g(");
  leave('g', 800);
  EXPECT_EQ(log, "f(g()?");
}

TEST_F(ShadowStackTest, StopsFollowingAtItsDepthLimit) {
  for (std::uint64_t depth = 0; depth <= ShadowStack::kMaxDepth; ++depth) enter('f', ~depth);
  EXPECT_TRUE(log.ends_with("f(f(."));
}

TEST_F(ShadowStackTest, ClosesEachCallOnceWhateverATargetMakesUp) {
  std::mt19937 random(1);
  for (int step = 0; step < 20000; ++step) {
    const std::uint64_t slot = random() % 12;
    const char function = static_cast<char>('a' + random() % 3);
    switch (random() % 10) {
      case 0:
        stack.begin_throw(now);
        break;
      case 1:
        stack.end_throw(slot, now);
        break;
      case 2:
        random() % 2 == 0 ? stack.set_jump(random() % 9, slot) : stack.long_jump(slot, now);
        break;
      case 3:
        leave(function, slot);
        break;
      default:
        random() % 2 == 0 ? enter(function, slot) : tail_call(function, slot);
    }
  }
  stack.finish(now);
  EXPECT_EQ(std::ranges::count(log, '(') * 3, std::ssize(log));
}

}  // namespace
}  // namespace utracefs::fs
