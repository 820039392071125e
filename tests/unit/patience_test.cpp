#include "probes/agent/patience.h"

#include <gtest/gtest.h>

namespace utracefs::agent {
namespace {

TEST(AgentPatience, LooksAtABusyEngineSoonButSeldom) {
  constexpr long kMillisecond = 1'000'000;
  Patience patience(0, Patience::Mood::kHopeful);
  EXPECT_LE(patience.next_nap().tv_nsec, 2 * kMillisecond);
  int looks = 0;
  for (long waited = 0; waited < 5000 * kMillisecond; ++looks) {
    EXPECT_LE(patience.next_nap().tv_nsec, 200 * kMillisecond);
    waited += patience.next_nap().tv_nsec;
    patience.note_nap();
  }
  EXPECT_LE(looks, 40);
}

}  // namespace
}  // namespace utracefs::agent
