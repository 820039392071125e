// A target's life and the reclaimer, against processes in which nothing runs.
// needs: libplugin_first libplugin_second
#include <gmock/gmock.h>

#include "probes/engine/targets/switchboard.h"
#include "tests/unit/fake_process.h"

namespace utracefs::probes {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kFirstPlugin = UTRACEFS_TEST_PROGRAMS "/libplugin_first.so";
constexpr const char* kSecondPlugin = UTRACEFS_TEST_PROGRAMS "/libplugin_second.so";
constexpr std::uint64_t kLowBias = 0x400000;
constexpr std::uint64_t kHighBias = 0x500000;

class NoConsumer : public HitConsumer {
  void on_hits(std::span<const Hit> /*hits*/) override {}
};

class TargetTest : public testing::Test {
 protected:
  TargetTest() {
    context_.live_write = LiveWrite::kWhole;
    context_.on_garbage = [this] { reclaimer_.schedule(); };
    context_.on_attention = [](pid_t) {};
    context_.on_notice = [this](const std::string& text) { notices_.push_back(text); };
  }
  ~TargetTest() override { rcu::barrier(); }

  void wait(const Latch& latch) {
    loop_.run_until([&] { return latch.is_set(); });
  }
  static Job<> set_after(Job<> job, Latch done) {
    co_await std::move(job);
    done.set();
  }
  Latch start(Job<> job) {
    Latch done;
    context_.jobs.start(set_after(std::move(job), done));
    return done;
  }
  template <typename T>
  static Job<> store(Job<T> job, std::optional<T>& result) {
    result.emplace(co_await std::move(job));
  }
  template <typename T>
  T finish(Job<T> job) {
    std::optional<T> result;
    wait(start(store(std::move(job), result)));
    return std::move(result).value();
  }

  FakeProcess& spawn(const char* file, std::uint64_t bias = kLowBias) {
    processes_.emplace_back().load(file, bias);
    return processes_.back();
  }
  Target& join(const FakeProcess& process, Target::Past past = Target::Past::kNone,
               pid_t parent = 0) {
    Target& target = **targets_.add(process.open(), process.shared(), parent, past);
    wait(target.start(Target::Entry::kRunning));
    return target;
  }

  ProbeId add(const std::string& module, const std::string& symbol = "plugin_work") {
    return *switchboard_.add({SymbolLocation{module, symbol}, false, 0, {}, nullptr});
  }
  Result<void> enable(ProbeId probe) { return finish(switchboard_.enable({&probe, 1})).front(); }
  ProbeId probe(const std::string& module, const std::string& symbol = "plugin_work") {
    const ProbeId id = add(module, symbol);
    EXPECT_TRUE(enable(id));
    return id;
  }

  static RemoteAddress address_of_work(const Target& target, std::size_t module) {
    const Symbol* symbol = *target.modules().program.modules[module].image().find("plugin_work");
    return target.modules().mappings[module].remote(symbol->address);
  }
  static bool is_patched(const FakeProcess& process, const Target& target, std::size_t module = 0) {
    const RemoteAddress address = address_of_work(target, module);
    const auto live = process.get<std::array<std::uint8_t, 12>>(address.value);
    const auto code = target.modules().program.modules[module].image().code(
        target.modules().mappings[module].local(address));
    return !std::ranges::equal(live, code.first(live.size()));
  }

  /// Enables the probe while a batch must not be written, and checks that it is only afterwards.
  void expect_batch_to_wait(const FakeProcess& process, const std::function<void(bool)>& hinder) {
    const Target& target = join(process);
    const ProbeId id = add("libplugin_first");
    hinder(true);
    const std::uint64_t before = context_.last_edition;
    std::optional<std::vector<Result<void>>> results;
    const Latch enabled = start(store(switchboard_.enable({&id, 1}), results));
    // Each attempt takes an edition.
    loop_.run_until([&] { return enabled.is_set() || context_.last_edition >= before + 2; });
    EXPECT_FALSE(is_patched(process, target));
    hinder(false);
    wait(enabled);
    EXPECT_TRUE(is_patched(process, target));
  }

  Loop loop_;
  NoConsumer consumer_;
  std::deque<FakeProcess> processes_;
  std::vector<std::string> notices_;
  Context context_{loop_, consumer_, *Drain::create_liveness()};
  TargetSet targets_{context_};
  Reclaimer reclaimer_{context_, targets_};
  Switchboard switchboard_{context_, targets_, reclaimer_};
};

TEST_F(TargetTest, ProbesFollowItsLibrariesUntilItExits) {
  probe("libplugin_second");
  FakeProcess& process = spawn(kFirstPlugin);
  Target& target = join(process);
  EXPECT_EQ(target.patcher().armed_sites(), 0);

  for (int load = 0; load < 2; ++load) {
    process.load(kSecondPlugin, kHighBias);
    wait(target.settle());
    EXPECT_TRUE(is_patched(process, target, 1));
    EXPECT_FALSE(is_patched(process, target, 0));
    process.unload_last();
    wait(target.settle());
    EXPECT_EQ(target.patcher().armed_sites(), 0);
  }
  EXPECT_EQ(target.patcher().code().next_index, 1) << "the second load has the first's trampoline";

  process.exit();
  loop_.run_until([&] { return targets_.all().empty(); });
  EXPECT_THAT(notices_, testing::IsEmpty());
}

TEST_F(TargetTest, ASiteKeepsItsQuickHandlerWhenAnOldSieveIsReclaimed) {
  Probe& sifted = *context_.probes.find(probe("libplugin_first"));
  const Target& target = join(spawn(kFirstPlugin));
  const auto quick_record = [&] { return target.shared()->control().quick[0].load().at_entry; };
  const std::uint32_t record = quick_record();
  ASSERT_NE(record, 0);

  auto sieve = std::make_shared<Sieve>();
  sieve->parts.emplace_back();
  sifted.sieve = sieve;
  ASSERT_FALSE(Bindings::update_sieves(sifted));
  sifted.sieve = nullptr;
  ASSERT_TRUE(Bindings::update_sieves(sifted));
  wait(start(reclaimer_.synchronize()));
  EXPECT_EQ(quick_record(), record);
}

TEST_F(TargetTest, AFreedEntryOfTheLoadersListIsNoModule) {
  FakeProcess& process = spawn(kFirstPlugin);
  process.load(kSecondPlugin, kHighBias);
  process.spoil_last_entry();
  EXPECT_EQ(join(process).modules().mappings.size(), 1);
}

TEST_F(TargetTest, ALibraryThatIsLoadedAgainUnseenIsPatchedAgain) {
  probe("libplugin_second");
  FakeProcess& process = spawn(kFirstPlugin);
  process.load(kSecondPlugin, kHighBias);
  Target& target = join(process);
  process.unload_last();
  process.load(kSecondPlugin, kHighBias);
  wait(target.settle());
  EXPECT_TRUE(is_patched(process, target, 1));
}

TEST_F(TargetTest, ProcessesWithOneFileShareItsPlanAndItsRecord) {
  const ProbeId id = probe("libplugin_first");
  const Target& low = join(spawn(kFirstPlugin));
  const Target& high = join(spawn(kFirstPlugin, kHighBias));
  FakeProcess& larger = spawn(kSecondPlugin);
  larger.load(kFirstPlugin, kHighBias);
  const Target& other = join(larger);

  EXPECT_EQ(low.program(), high.program());
  EXPECT_NE(low.program(), other.program());
  EXPECT_EQ(context_.probes.find(id)->bindings.size(), 1);
  EXPECT_EQ(low.patcher().code().modules[0].sites[0].recipe,
            other.patcher().code().modules[1].sites[0].recipe);
  EXPECT_EQ(context_.totals.patches, 3);
}

TEST_F(TargetTest, AForkedChildStartsFromItsParentsState) {
  probe("libplugin_first");
  const FakeProcess& parent = spawn(kFirstPlugin);
  const Target& parents = join(parent);
  FakeProcess& child = processes_.emplace_back();
  child.become_fork_of(parent);
  const Target& childs = join(child, Target::Past::kUnknown, parent.pid());

  EXPECT_EQ(&childs.modules(), &parents.modules());
  EXPECT_EQ(childs.patcher().armed_sites(), 1);
  EXPECT_EQ(context_.totals.patches, 1);
}

TEST_F(TargetTest, AChildWhoseParentHasChangedSinceTheForkIsReadAfresh) {
  const ProbeId id = probe("libplugin_first");
  const FakeProcess& parent = spawn(kFirstPlugin);
  const Target& parents = join(parent);
  FakeProcess& child = processes_.emplace_back();
  child.become_fork_of(parent);
  switchboard_.disable(id);
  wait(start(reclaimer_.synchronize()));
  ASSERT_FALSE(is_patched(parent, parents));

  const Target& childs = join(child, Target::Past::kUnknown, parent.pid());
  EXPECT_TRUE(is_patched(child, childs));
  wait(start(reclaimer_.synchronize()));
  EXPECT_FALSE(is_patched(child, childs));
}

TEST_F(TargetTest, NoBatchIsWrittenWhileALibraryIsUnloaded) {
  const FakeProcess& process = spawn(kFirstPlugin);
  expect_batch_to_wait(process,
                       [&](bool on) { process.shared()->data().loader.unloading = on ? 1 : 0; });
}

TEST_F(TargetTest, NoBatchIsWrittenWhileTheAgentOwesJumps) {
  const FakeProcess& process = spawn(kFirstPlugin);
  expect_batch_to_wait(process, [&](bool on) {
    process.put(FakeProcess::kInfo.value + offsetof(agent::AgentInfo, owed), on ? 1UL : 0UL);
  });
}

TEST_F(TargetTest, ANewProgramThatHasStoppedWaitingIsPatchedAsARunningOne) {
  context_.live_write = LiveWrite::kTears;
  probe("libplugin_first");
  for (const std::uint64_t waits : {1, 0}) {
    const FakeProcess& process = spawn(kFirstPlugin);
    process.put(FakeProcess::kInfo.value + offsetof(agent::AgentInfo, starting), waits);
    Target& target = **targets_.add(process.open(), process.shared(), 0, Target::Past::kNone);
    wait(target.start(Target::Entry::kStarting));
    EXPECT_TRUE(is_patched(process, target));
    EXPECT_EQ(context_.totals.pauses, 1 - waits);
  }
}

TEST_F(TargetTest, ChangedCodeRefusesTheProbeEverywhere) {
  const FakeProcess& intact = spawn(kFirstPlugin);
  const Target& intacts = join(intact);
  const FakeProcess& debugged = spawn(kFirstPlugin);
  debugged.put(address_of_work(join(debugged), 0).value, std::uint64_t{0});

  const Result<void> enabled = enable(add("libplugin_first"));
  ASSERT_FALSE(enabled);
  EXPECT_THAT(enabled.error().message, HasSubstr(fmt::format("process {}:", debugged.pid())));
  wait(start(reclaimer_.synchronize()));
  EXPECT_FALSE(is_patched(intact, intacts));
}

TEST_F(TargetTest, DetachingRestoresTheCode) {
  probe("libplugin_first");
  const FakeProcess& process = spawn(kFirstPlugin);
  const auto target = join(process).shared_from_this();
  EXPECT_TRUE(finish(targets_.detach(target)));
  EXPECT_FALSE(is_patched(process, *target));
  EXPECT_TRUE(targets_.all().empty());
}

TEST_F(TargetTest, AMisspeltSymbolIsReportedOnceWithTheNearestNames) {
  probe("libplugin_first", "plugin_wrok");
  join(spawn(kFirstPlugin));
  join(spawn(kFirstPlugin));
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("plugin_wrok matches nothing")));
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("nearest: plugin_work")));
}

TEST_F(TargetTest, AMisspeltModuleIsReportedWhenTheLastTargetHasGone) {
  probe("libplugin_frist");
  const FakeProcess& process = spawn(kFirstPlugin);
  join(process);
  process.exit();
  loop_.run_until([&] { return targets_.all().empty(); });
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("nearest: libplugin_first")));
}

using ReclaimerTest = TargetTest;

TEST_F(ReclaimerTest, DisablingWritesToNoProcessAndEnablingAgainCostsNoPatch) {
  const ProbeId id = probe("libplugin_first");
  const FakeProcess& process = spawn(kFirstPlugin);
  const Target& target = join(process);
  switchboard_.disable(id);
  EXPECT_TRUE(is_patched(process, target));
  EXPECT_TRUE(enable(id));
  EXPECT_EQ(context_.totals.patches, 1);
}

TEST_F(ReclaimerTest, ABurstOfRemovalsInManyProcessesTakesOneGracePeriod) {
  std::vector<ProbeId> ids(50);
  std::ranges::generate(ids, [&] { return probe("libplugin_first"); });
  for (int i = 0; i < 3; ++i) join(spawn(kFirstPlugin));
  std::size_t reclaimed = 0;
  for (const ProbeId id : ids) switchboard_.remove({&id, 1}, [&] { ++reclaimed; });
  EXPECT_EQ(reclaimer_.pending(), ids.size());
  wait(start(reclaimer_.synchronize()));
  EXPECT_EQ(reclaimed, ids.size());
  EXPECT_EQ(reclaimer_.pending(), 0);
  EXPECT_EQ(context_.totals.grace_periods, 1);
  EXPECT_EQ(context_.totals.optimizer_runs, 1);
}

TEST_F(ReclaimerTest, ItsEndLeavesNoBindingThatPointsToAFreedProbe) {
  const ProbeId id = probe("libplugin_first");
  join(spawn(kFirstPlugin));
  const auto binding = context_.probes.find(id)->bindings[0]->shared_from_this();
  {
    Reclaimer brief(context_, targets_);
    Switchboard(context_, targets_, brief).remove({&id, 1}, nullptr);
    ASSERT_NE(binding->probe, nullptr);
  }
  EXPECT_EQ(binding->probe, nullptr);
}

TEST_F(ReclaimerTest, AThreadInAHandlerHoldsBackOnlyTheRecordsOfItsOwnFiles) {
  const ProbeId ids[] = {probe("libplugin_first"), probe("libplugin_second")};
  const FakeProcess& stuck = spawn(kFirstPlugin);
  const Target& target = join(stuck);
  join(spawn(kSecondPlugin));
  const std::weak_ptr held = context_.probes.find(ids[0])->bindings[0]->weak_from_this();
  const std::weak_ptr freed = context_.probes.find(ids[1])->bindings[0]->weak_from_this();

  stuck.step_handler();
  switchboard_.remove(ids, nullptr);
  const Latch synchronized = start(reclaimer_.synchronize());
  loop_.run_until([&] { return freed.expired() && !is_patched(stuck, target); });
  EXPECT_FALSE(held.expired());
  EXPECT_FALSE(synchronized.is_set());

  stuck.step_handler();
  wait(synchronized);
  EXPECT_TRUE(held.expired());
}

TEST_F(ReclaimerTest, AThreadThatWasInAHandlerAtADetachStillHoldsBackRecords) {
  const ProbeId id = probe("libplugin_first");
  const FakeProcess& stuck = spawn(kFirstPlugin);
  const std::weak_ptr<Target> target = join(stuck).weak_from_this();
  const std::weak_ptr held = context_.probes.find(id)->bindings[0]->weak_from_this();
  stuck.step_handler();
  EXPECT_TRUE(finish(targets_.detach(target)));

  const Latch reclaimed;
  switchboard_.remove({&id, 1}, reclaimed.setter());
  wait(reclaimed);
  EXPECT_FALSE(held.expired());
  stuck.step_handler();
  loop_.run_until([&] { return held.expired(); });
}

}  // namespace
}  // namespace utracefs::probes
