#include "probes/engine/plan/address_index.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "probes/code/code_facts.h"

namespace utracefs::probes {
namespace {

TEST(AddressIndex, AgreesWithASortedSet) {
  std::mt19937 random(1);
  AddressIndex index;
  std::multiset<std::pair<std::uint64_t, std::uint32_t>> set;
  for (int step = 0; step < 20000; ++step) {
    const std::uint64_t at = random() % 5000;
    if (const auto next = set.lower_bound({at, 0}); next != set.end() && random() % 3 == 0) {
      index.erase({next->first}, next->second);
      set.erase(next);
    } else {
      index.insert({at}, set.emplace(at, random() % 4)->second);
    }
    const std::uint64_t begin = random() % 5000;
    const std::uint64_t end = begin + random() % 40;
    std::vector<std::uint32_t> expected;
    for (auto entry = set.lower_bound({begin, 0}); entry != set.lower_bound({end, 0}); ++entry) {
      expected.push_back(entry->second);
    }
    std::vector<std::uint32_t> found;
    index.any_in({{begin}, {end}}, [&](std::uint32_t number) {
      found.push_back(number);
      return false;
    });
    ASSERT_EQ(found, expected) << "step " << step;
  }
}

TEST(FindOverlap, GivesTheSameAnswerWhateverWasAskedBefore) {
  std::mt19937 random(2);
  std::vector<CodeFacts::Padding> runs;
  for (std::uint64_t at = 0; at < 2000; at += 10) runs.push_back({{{at}, {at + 1 + random() % 9}}});
  std::uint64_t at = 0;
  for (int step = 0; step < 20000; ++step) {
    at = (at + 2020 + random() % 200) % 2100;
    const Range<ImageAddress> range{{at}, {at + 1 + random() % 4}};
    const auto first =
        std::ranges::find_if(runs, [&](const auto& run) { return run.range.overlaps(range); });
    ASSERT_EQ(find_overlap(runs, range), first != runs.end() ? &*first : nullptr) << at;
  }
}

}  // namespace
}  // namespace utracefs::probes
