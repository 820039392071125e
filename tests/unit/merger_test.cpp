// The drain's order of hits and actions, on rings that the test writes.
#include "probes/engine/drain/merger.h"

#include <gtest/gtest.h>

namespace utracefs::probes {
namespace {

/// Logs each hit's one byte of data.
class MergerTest : public testing::Test, public HitConsumer {
 protected:
  /// A target with one thread.
  struct Writer {
    std::shared_ptr<SharedMemory> shared = *SharedMemory::create({agent::Geometry::kMaxShrink});
    std::shared_ptr<Feed> feed;
  };

  MergerTest() {
    sources_->set(0, &source_);
    for (Writer& writer : writers_) {
      writer.feed =
          std::make_shared<Feed>(writer.shared, sources_, Task{getpid(), getpid(), 0, ""}, false);
      merger_.mark(writer.feed->change_modules(module_at(0x1000)));
      writer.shared->data().slots_used = 1;
      writer.shared->data().slots[0].first_chunk = 1;
      merger_.add(writer.feed);
    }
  }

  static std::vector<MappedModules::Entry> module_at(std::uint64_t bias) {
    return {{{}, {nullptr, bias}, std::make_shared<Placement>(), 0}};
  }
  static std::shared_ptr<HitForm> one_byte_form() {
    auto form = std::make_shared<HitForm>();
    form->layout.fixed_size = 1;
    return form;
  }

  void hit(std::size_t writer, char name) { hit_at(writer, name, clock_.now()); }
  void hit_at(std::size_t writer, char name, std::uint64_t time, std::uint32_t binding = 0) {
    const SharedMemory& shared = *writers_.at(writer).shared;
    std::atomic<std::uint32_t>& head = shared.data().slots[0].head;
    std::uint8_t* const at = shared.data_region.bytes() + shared.geometry.chunks_offset() + head;
    const agent::RecordHeader header{binding, sizeof header + 1, 0, time};
    std::memcpy(at, &header, sizeof header);
    at[sizeof header] = name;
    head += agent::padded(header.size);
  }
  void mark(char name) {
    merger_.mark([this, name] { log_ += name; });
  }
  std::size_t run(std::size_t most = SIZE_MAX) {
    const rcu::ReadSection section;
    return merger_.run(most);
  }

  void on_hits(std::span<const Hit> hits) override {
    for (const Hit& hit : hits) {
      log_ += static_cast<char>(hit.data[0]);
      addresses_.push_back(hit.address.value);
    }
  }
  void on_dropped(void* /*cookie*/, std::uint32_t /*cpu*/, std::uint64_t /*count*/) override {
    log_ += '!';
  }

  std::string log_;
  std::vector<std::uint64_t> addresses_;
  StampClock clock_;
  HitSource source_{one_byte_form(), 0, ImageAddress{0x10}};
  std::shared_ptr<HitSources> sources_ = std::make_shared<HitSources>();
  std::array<Writer, 2> writers_;
  std::atomic<std::uint64_t> last_look_;
  Merger merger_{*this, last_look_};
};

TEST_F(MergerTest, HitsOfSeveralTargetsComeInTimeOrder) {
  for (const char name : std::string_view("abcdefg")) hit(name % 3 == 0 ? 0 : 1, name);
  EXPECT_EQ(run(), 7);
  EXPECT_EQ(log_, "abcdefg");
}

TEST_F(MergerTest, AnActionRunsBetweenTheHitsBeforeItAndThoseAfter) {
  hit(0, 'a');
  hit(1, 'b');
  mark('1');
  mark('2');
  hit(0, 'c');
  mark('3');
  hit(1, 'd');
  run();
  EXPECT_EQ(log_, "ab12c3d");
}

TEST_F(MergerTest, AHitThatMayReadNoClockKeepsItsPlaceAmongActions) {
  hit_at(0, 'a', last_look_);
  mark('1');
  hit_at(1, 'b', last_look_);
  mark('2');
  hit_at(0, 'c', last_look_);
  run();
  EXPECT_EQ(log_, "a1b2c");
}

TEST_F(MergerTest, AnActionWaitsForABacklogThatTakesSeveralPasses) {
  for (const char name : std::string_view("abc")) hit(0, name);
  mark('1');
  run(2);
  EXPECT_EQ(log_, "ab");
  EXPECT_TRUE(merger_.has_marks());
  run(2);
  EXPECT_EQ(log_, "abc1");
}

TEST_F(MergerTest, AHitIsReadWithTheModulesThatItWasMadeIn) {
  hit(0, 'a');
  merger_.mark(writers_[0].feed->change_modules(module_at(0x2000)));
  hit(0, 'b');
  run();
  EXPECT_EQ(addresses_, (std::vector<std::uint64_t>{0x1010, 0x2010}));
}

TEST_F(MergerTest, DropsAreToldAtTheirGapAmongActions) {
  hit(0, 'a');
  mark('1');
  hit(0, 'b');
  hit_at(0, ' ', 1, agent::RecordHeader::kGap);
  agent::Data& data = writers_[0].shared->data();
  data.counters[0].dropped = data.dropped = 1;
  mark('2');
  hit(0, 'c');
  run();
  EXPECT_EQ(log_, "a1b!2c");
}

TEST_F(MergerTest, LossesAreCountedOnce) {
  agent::Data& data = writers_[0].shared->data();
  data.counters[0].missed = data.missed = 2;
  data.counters[0].dropped = data.dropped = 3;
  run();
  run();
  EXPECT_EQ(source_.form->misses, 5);
}

}  // namespace
}  // namespace utracefs::probes
