#include "probes/engine/modules/nearest_names.h"

#include <gmock/gmock.h>

namespace utracefs::probes {
namespace {

using testing::ElementsAre;

constexpr std::string_view kNames[] = {"work",   "worker_main", "fork",  "main",
                                       "malloc", "Malloc",      "calloc"};

TEST(NearestNames, MisspellingsComeBeforeNamesThatContainIt) {
  EXPECT_THAT(nearest_names("wrok", kNames), ElementsAre("work"));
  EXPECT_THAT(nearest_names("worker", kNames), ElementsAre("worker_main"));
  EXPECT_THAT(nearest_names("wor", kNames), ElementsAre("work", "worker_main"));
  EXPECT_THAT(nearest_names("MALLOC", kNames), ElementsAre("Malloc", "malloc", "calloc"));
}

TEST(NearestNames, AnUnrelatedNameHasNone) {
  EXPECT_THAT(nearest_names("sqlite3_step", kNames), testing::IsEmpty());
  EXPECT_THAT(nearest_names("", kNames), testing::IsEmpty());
}

}  // namespace
}  // namespace utracefs::probes
