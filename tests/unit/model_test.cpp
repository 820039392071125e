#include "fs/model/model.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <atomic>
#include <thread>

#include "tests/unit/sample_model.h"

namespace utracefs::fs::model_test {
namespace {

TEST(Model, DisablingShowsAtOnceAndKeepsTheHitsMadeBefore) {
  sample::Bench bench;
  bench.hit("begin", {1, "early"});
  bench.enable("begin", true);
  bench.hit("begin", {1, "kept"});
  bench.enable("begin", false);
  bench.hit("begin", {1, "late"});
  EXPECT_FALSE(bench.file("begin").enabled());
  EXPECT_EQ(bench.waiting(), 5U);
  bench.drain();
  EXPECT_EQ(bench.records(), "kept ");
}

TEST(Model, DisablesAndRemovesWhileTheDrainHasTheLock) {
  sample::Bench bench;
  bench.enable("begin", true);
  const DrainLock::Guard drain(bench.model().lock());
  bench.enable("begin", false);
  bench.top().set_tracing_on(false);
  EXPECT_TRUE(bench.remove("begin"));
  bench.define("begin");
  EXPECT_FALSE(bench.top().tracing_on());
}

TEST(Model, PublishesAnyNumberOfChangesAsOneAction) {
  sample::Bench bench;
  for (int index = 0; index < 100; ++index) {
    bench.define("e" + std::to_string(index));
    bench.file("e" + std::to_string(index)).set_enabled(true);
  }
  bench.file("e0").set_enabled(false);
  EXPECT_EQ(bench.model().publish_changes().size(), 100U);
  EXPECT_EQ(bench.waiting(), 1U);
}

TEST(Model, NeverShowsTheRecordsOfARemovedEventAsItsSuccessors) {
  sample::Bench bench;
  bench.enable("begin", true);
  bench.hit("begin", {1, "old"});
  bench.hit("begin", {1, "old"});
  const std::uint16_t id = bench.event("begin").id();
  bench.enable("begin", false);
  ASSERT_TRUE(bench.remove("begin"));
  bench.define("next");
  ASSERT_EQ(bench.event("next").id(), id);
  bench.enable("next", true);
  bench.hit("next", {1, "new"});
  for (; bench.waiting() > 0; bench.drain(1)) EXPECT_EQ(bench.records(), "");
  EXPECT_EQ(bench.records(), "new ");
}

TEST(Model, FreesARemovedEventWithItsLastHit) {
  sample::Bench bench;
  bench.enable("begin", true);
  ASSERT_EQ(0, bench.trigger("begin", "hist:keys=id"));
  ASSERT_EQ(0, bench.trigger("begin", "!hist:keys=id"));
  bench.hit("begin", {1, ""});
  bench.enable("begin", false);
  const std::weak_ptr<Event> event = bench.event("begin").weak_from_this();
  const std::weak_ptr<EventFile> file = bench.file("begin").weak_from_this();
  ASSERT_TRUE(bench.remove("begin"));
  EXPECT_FALSE(event.expired());
  bench.drain();
  EXPECT_TRUE(event.expired() && file.expired());
}

TEST(Model, KeepsAnInstanceOnlyForAHistogramWithVariables) {
  sample::Bench bench;
  Model& model = bench.model();
  ASSERT_TRUE(bench.settled([&] { return model.add_instance("side"); }));
  const std::weak_ptr<Instance> side = model.instances().at("side");
  EventFile& file = side.lock()->file(bench.event("begin"));
  const auto remove = [&] {
    return bench.settled([&] { return model.remove_instance(file.instance()); });
  };
  ASSERT_EQ(0, bench.trigger(file, "enable_event:app:end"));
  ASSERT_EQ(0, bench.trigger(file, "hist:keys=id:first=size"));
  EXPECT_EQ(remove().error().code, EBUSY);
  ASSERT_EQ(0, bench.trigger(file, "!hist:keys=id:first=size"));
  bench.hit("begin", {1, ""});
  EXPECT_TRUE(remove());
  bench.drain();
  EXPECT_TRUE(side.expired());
  EXPECT_TRUE(bench.event("begin").receivers().empty());
  EXPECT_TRUE(bench.remove("begin") && bench.remove("end"));
}

TEST(Model, KeepsWhatATriggerDidAfterTheTriggerHasGone) {
  sample::Bench bench;
  ASSERT_EQ(0, bench.trigger("begin", "enable_event:app:end"));
  ASSERT_EQ(0, bench.trigger("begin", "traceoff"));
  EXPECT_TRUE(bench.top().has_tracing_triggers());
  bench.hit("begin", {1, ""});
  ASSERT_EQ(0, bench.trigger("begin", "!enable_event:app:end"));
  ASSERT_EQ(0, bench.trigger("begin", "!traceoff"));
  EXPECT_TRUE(bench.file("end").enabled());
  EXPECT_FALSE(bench.top().tracing_on() || bench.top().has_tracing_triggers());
}

TEST(Model, LetsALaterWriteOverruleATrigger) {
  sample::Bench bench;
  ASSERT_EQ(0, bench.trigger("begin", "enable_event:app:end"));
  bench.drain();
  bench.hit("begin", {1, ""});
  bench.enable("end", false);
  bench.drain(1);
  bench.file("end").enabling().catch_up();
  EXPECT_FALSE(bench.file("end").enabled());
}

RC_GTEST_PROP(Model, RecordsTheSameHoweverLateTheDrainRuns,
              (const std::vector<std::uint8_t>& steps)) {
  sample::Bench bench;
  bool is_enabled = false;
  bool is_tracing = true;
  std::string expected;
  for (const std::uint8_t step : steps) {
    const std::string text = std::to_string(step);
    if (step % 6 == 0) bench.enable("begin", is_enabled = !is_enabled);
    if (step % 6 == 1) bench.top().set_tracing_on(is_tracing = !is_tracing);
    if (step % 6 == 2) bench.drain(step / 32);
    if (step % 6 == 3) bench.top().mark({marker_record(1, text), 0, 0, 1, "writer"});
    if (step % 6 == 3 && is_tracing) expected += "tracing_mark_write: " + text + ' ';
    if (step % 6 > 3) bench.hit("begin", {step, text});
    if (step % 6 > 3 && is_tracing && is_enabled) expected += text + ' ';
  }
  bench.drain();
  RC_ASSERT(bench.records() == expected);
  RC_ASSERT(bench.top().waiting_markers() == 0U);
}

TEST(DrainLock, GivesUpWhenItsPatienceRunsOut) {
  DrainLock lock;
  std::thread([&lock] { lock.lock(); }).join();
  EXPECT_FALSE(lock.lock_first(std::chrono::microseconds(1)));
  lock.unlock();
  EXPECT_TRUE(lock.lock_first(std::chrono::microseconds(0)));
}

TEST(DrainLock, KeepsTheStrandAndABusyDrainApart) {
  DrainLock lock;
  std::atomic<bool> is_over = false;
  std::atomic<int> inside = 0;
  std::atomic<int> clashes = 0;
  const auto visit = [&] {
    clashes += inside++;
    std::this_thread::yield();
    --inside;
  };
  std::thread drain([&] {
    while (!is_over) {
      const DrainLock::Guard guard(lock);
      visit();
    }
  });
  for (int turn = 0; turn < 200; ++turn) {
    const DrainLock::Guard guard = lock.lock_first();
    visit();
  }
  is_over = true;
  drain.join();
  EXPECT_EQ(clashes, 0);
}

}  // namespace
}  // namespace utracefs::fs::model_test
