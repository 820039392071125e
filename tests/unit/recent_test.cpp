#include "probes/base/recent.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace utracefs {
namespace {

TEST(Recent, KnowsTheLastKeyAndNeverGivesAStaleValue) {
  std::mt19937 random(1);
  Recent<int> recent;
  std::map<std::uint64_t, int> latest;
  for (int step = 0; step < 20000; ++step) {
    if (random() % 500 == 0) {
      recent.clear();
      latest.clear();
    }
    const std::uint64_t key = random() % 200;
    if (const int* const value = recent.find(key)) {
      ASSERT_TRUE(latest.contains(key));
      ASSERT_EQ(*value, latest[key]);
    }
    latest[key] = recent.add(key, step);
    ASSERT_NE(recent.find(key), nullptr);
    ASSERT_EQ(*recent.find(key), step);
  }
}

}  // namespace
}  // namespace utracefs
