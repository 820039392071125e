// The daemon's side of a thread's counts, on cells that the test writes.
#include "probes/engine/drain/tally_reader.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <vector>

#include "probes/abi/sieve.h"
#include "probes/engine/drain/sieve_forms.h"

namespace utracefs::probes {
namespace {

/// A sieve with one key and one sum, and the memory of a small target.
struct TallyBench {
  static constexpr std::uint64_t kCellSize = 32;

  TallyBench() {
    auto sieve = std::make_shared<Sieve>();
    sieve->parts.push_back({{}, {Sieve::Key{}}, {Sieve::Value{}}});
    sieve->on_count = [this](const Sieve::Count& count) {
      counts.push_back({count.hits, count.keys[0], count.sums[0]});
    };
    form = forms.add(sieve);
  }

  std::uint64_t tag() const { return form->serial << agent::SieveStep::kMarkBits | 1; }
  std::uint64_t end() const { return shared->geometry.chunks_size(); }
  void write(std::uint64_t offset, std::vector<std::uint64_t> words) const {
    std::uint8_t* const chunks = shared->data_region.bytes() + shared->geometry.chunks_offset();
    std::ranges::copy(words, reinterpret_cast<std::uint64_t*>(chunks + offset));
    shared->data().slots[0].sequence += 2;
  }

  std::shared_ptr<SharedMemory> shared = *SharedMemory::create({agent::Geometry::kMaxShrink});
  SieveForms forms;
  std::shared_ptr<SieveForm> form;
  std::uint32_t chunks_held = 0;
  TallyReader reader{*shared, 0, chunks_held};
  std::vector<std::vector<std::uint64_t>> counts;
};

TEST(TallyReader, ReportsGrowthOnceAndKeepsTheKeyThatItFirstSaw) {
  TallyBench bench;
  bench.write(64, {bench.tag(), 5, 7, 50});
  ASSERT_TRUE(bench.reader.open(0) && bench.reader.add_cell(64, bench.forms));
  EXPECT_TRUE(bench.reader.report({}));
  EXPECT_FALSE(bench.reader.report({}));
  bench.write(64, {0, 8, 9, 51});
  bench.reader.close({});
  EXPECT_EQ(bench.counts, (decltype(bench.counts){{5, 7, 50}, {3, 7, 1}}));
  EXPECT_EQ(bench.chunks_held, 0U);
}

TEST(TallyReader, TakesTheLastCountsOfASieveThatIsOver) {
  TallyBench bench;
  bench.write(64, {bench.tag(), 1, 7, 0});
  ASSERT_TRUE(bench.reader.open(0) && bench.reader.add_cell(64, bench.forms));
  bench.forms.remove(*bench.form);
  bench.reader.report({});
  EXPECT_EQ(bench.counts.size(), 1U);
  EXPECT_EQ(bench.form.use_count(), 1);
}

TEST(TallyReader, RefusesCellsThatNoAgentMakes) {
  TallyBench bench;
  EXPECT_FALSE(bench.reader.add_cell(64, bench.forms)) << "before its tally";
  EXPECT_FALSE(bench.reader.open(bench.end()));
  ASSERT_TRUE(bench.reader.open(0));
  bench.write(64, {bench.tag()});
  EXPECT_TRUE(bench.reader.add_cell(64, bench.forms));
  EXPECT_FALSE(bench.reader.add_cell(64, bench.forms)) << "twice";
  bench.write(128, {bench.tag() | 2});
  EXPECT_FALSE(bench.reader.add_cell(128, bench.forms)) << "of a part that there is not";
  bench.write(bench.end() - 8, {bench.tag()});
  EXPECT_FALSE(bench.reader.add_cell(bench.end() - 8, bench.forms)) << "past the end";
}

RC_GTEST_PROP(TallyReader, StaysInsideItsLimitsWhateverItIsTold, ()) {
  TallyBench bench;
  RC_ASSERT(bench.reader.open(0));
  for (int entry = 0; entry < 40; ++entry) {
    const std::uint64_t chunk = *rc::gen::inRange(0U, bench.shared->geometry.chunks() + 2);
    const std::uint64_t offset = chunk * agent::kChunkSize + *rc::gen::inRange(-40, 40);
    const bool is_inside = offset < bench.end() && offset % 8 == 0;
    if (is_inside) bench.write(offset, {bench.tag()});
    if (!bench.reader.add_cell(offset, bench.forms)) continue;
    RC_ASSERT(is_inside && offset + TallyBench::kCellSize <= bench.end());
  }
  RC_ASSERT(bench.chunks_held <= bench.shared->geometry.chunks() / agent::kChunksPerTallyChunk);
  bench.reader.close({});
}

}  // namespace
}  // namespace utracefs::probes
