#include "fs/calls/call_tree.h"

#include <gmock/gmock.h>

#include "fs/calls/budget.h"
#include "fs/calls/durations.h"

namespace utracefs::fs {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

TEST(CallTree, CountsRecursionOnceInATotal) {
  CallTree tree;
  CallTree::PathId path = CallTree::kRoot;
  for (const std::uint32_t function : {0, 1, 2, 1})
    tree.spend(path = tree.call(path, function), 10);
  tree.spend(tree.call(tree.call(CallTree::kRoot, 0), 2), 5);

  const auto times = tree.function_times(3);
  EXPECT_EQ(times[0].total, 45);
  EXPECT_EQ(times[1].total, 30);
  EXPECT_EQ(times[1].self, 20);
  EXPECT_EQ(times[2].total, 25);
  EXPECT_EQ(times[0].self + times[1].self + times[2].self, tree.totals()[CallTree::kRoot]);
}

TEST(CallTree, GrowsWithPathsAndNotWithCalls) {
  CallTree tree(1000);
  for (int round = 0; round < 3; ++round) {
    for (std::uint32_t function = 0; function < 1000; ++function) {
      ASSERT_EQ(tree.call(CallTree::kRoot, function), function + 1);
    }
  }
  EXPECT_EQ(tree.call(1, 1), CallTree::kRoot);
  EXPECT_EQ(tree.paths().size(), 1001);
  EXPECT_EQ(tree.paths()[500].calls, 3);
}

TEST(Durations, GivesPercentilesToWithinOnePercent) {
  for (const std::uint64_t unit : {1ULL, 37ULL, 1000003ULL, 1ULL << 53}) {
    Durations durations;
    for (std::uint64_t n = 1000; n != 0; --n) durations.add(n * unit);
    const auto scale = static_cast<double>(unit);
    EXPECT_NEAR(static_cast<double>(durations.percentile(50)), 500 * scale, 5 * scale);
    EXPECT_NEAR(static_cast<double>(durations.percentile(99)), 990 * scale, 9 * scale);
    EXPECT_EQ(durations.longest(), 1000 * unit);
  }
}

TEST(Durations, IsExactForOneCallAndZeroForNone) {
  Durations durations;
  EXPECT_EQ(durations.percentile(50), 0);
  durations.add(123457);
  EXPECT_EQ(durations.percentile(50), 123457);
}

TEST(OverheadBudget, DropsTheShortestOfTheHotFunctionsAndNoMoreThanItMust) {
  const std::vector<FunctionLoad> loads = {
      {20e6, 30}, {10e6, 200}, {3e6, 20000}, {1e3, 10}, {0.5e6, 100}};
  EXPECT_THAT(OverheadBudget(5).settle(loads, 133e6), UnorderedElementsAre(0, 1));
}

TEST(OverheadBudget, KeepsARareFunctionThoughTheCpuTimeIsLate) {
  const std::vector<FunctionLoad> loads = {{4e6, 30}, {200, 2e6}};
  EXPECT_THAT(OverheadBudget(5).settle(loads, 0), UnorderedElementsAre(0));
}

TEST(OverheadBudget, LetsAShortBurstPassButNotALastingOne) {
  OverheadBudget budget(5);
  const std::vector<FunctionLoad> loads = {{1e6, 30}};
  EXPECT_THAT(budget.settle(loads, 2e6), IsEmpty());
  EXPECT_THAT(budget.settle({}, 100e6), IsEmpty());
  EXPECT_THAT(budget.settle(loads, 2e6), IsEmpty());
  EXPECT_THAT(budget.settle(loads, 2e6), IsEmpty());
  EXPECT_THAT(budget.settle(loads, 2e6), UnorderedElementsAre(0));
  const std::vector<FunctionLoad> rest = {{1e3, 20000}};
  EXPECT_THAT(budget.settle(rest, 0), IsEmpty());
}

}  // namespace
}  // namespace utracefs::fs
