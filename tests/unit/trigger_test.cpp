#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>

#include "fs/hist/syscall_names.h"
#include "fs/synthetic/synthetic_command.h"
#include "fs/text/scan.h"
#include "tests/unit/sample_model.h"

namespace utracefs::fs {
namespace {

using testing::HasSubstr;

template <typename... Texts>
std::string one_of(const Texts&... texts) {
  return *rc::gen::elementOf(std::vector<std::string>{texts...});
}

/// The listed line of an event's only histogram, as a command.
std::string listed_command(const std::string& line) { return line.substr(0, line.rfind(" [")); }

std::string random_hist_command() {
  std::string text = "hist:keys=" + one_of("id", "name", "tag", "size.hex", "size.buckets=0x10",
                                           "cpu", "stacktrace", "port.sym-offset", "id*2+1");
  text += one_of("", ",common_pid.execname", ",common_timestamp.usecs");
  text += one_of("", ":vals=size", ":val=hitcount,port.percent", ":values=size.hex,delta:NOHC");
  text += one_of("", ":size=200", ":name=shared", ":sort=hitcount.descending");
  text += one_of("", ":x=name", ":x=-(size):y=2*3+id", ":x=size:onmax($x).save(id,name)",
                 ":x=size/4:onchange($x).trace(made,$x,name)", ":onmatch(app.end).made(size,name)");
  return text + one_of("", " if id > 0", "\tif  name ~ \"a:b*\"");
}

RC_GTEST_PROP(TriggerCommand, KeepsEveryPartOfACommand, (std::uint32_t count, bool counted)) {
  const auto kind = static_cast<TriggerKind>(*rc::gen::element(0, 1, 2, 3, 4, 5, 6, 7));
  const std::string filter = one_of("", "id == 1", " name == \"a if b:c\"");
  const std::string text = one_of("", " ", "\t\n") + std::string(trigger_name(kind)) +
                           (has_target(kind) ? ":app:end" : "") +
                           (counted ? ":" + std::to_string(count) : "") +
                           (filter.empty() ? "" : one_of(" if ", "\t if\t") + filter);
  const Result<TriggerCommand> command = parse_trigger_command(text);
  RC_ASSERT(static_cast<bool>(command));
  RC_ASSERT(command->kind == kind);
  RC_ASSERT(command->count == (counted ? count : TriggerCommand::kUnlimited));
  RC_ASSERT(std::string(command->event) == (has_target(kind) ? "end" : ""));
  RC_ASSERT(std::string(command->filter.value_or("")) == filter);
}

TEST(Hist, IsRemovedAndMadeAgainByItsListedLine) {
  sample::Bench bench;
  EXPECT_TRUE(rc::check([&] {
    bench.reset();
    RC_ASSERT(bench.trigger("begin", random_hist_command()) == 0);
    const std::string listed = listed_command(bench.triggers("begin"));
    RC_ASSERT(bench.trigger("begin", '!' + listed) == 0);
    RC_ASSERT(bench.triggers("begin").empty());
    RC_ASSERT(!bench.file("begin").held() && !bench.file("made").pinned());
    RC_ASSERT(bench.trigger("begin", listed) == 0);
    RC_ASSERT(listed_command(bench.triggers("begin")) == listed);
  }));
}

TEST(Hist, ARefusedCommandChangesNothing) {
  sample::Bench bench;
  ASSERT_EQ(0, bench.trigger("end", "hist:keys=id"));
  const std::string before = bench.triggers("end");
  EXPECT_TRUE(rc::check([&] {
    std::string text = random_hist_command() + one_of("", ":onmatch(app.end).made(app.end.size)");
    text[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, text.size()))] =
        *rc::gen::elementOf(std::string(":,.=$()-x "));
    if (bench.trigger("begin", text) == 0) bench.truncate_triggers("begin");
    RC_ASSERT(bench.triggers("begin").empty());
    RC_ASSERT(bench.triggers("end") == before);
    RC_ASSERT(!bench.file("begin").held() && !bench.file("made").pinned());
  }));
}

RC_GTEST_PROP(HistTable, CountsAsAMapDoesUntilItIsFull,
              (const std::vector<std::vector<std::uint8_t>>& keys)) {
  constexpr std::size_t kCapacity = 70;
  HistTable table(kCapacity, {1, 0});
  std::map<std::vector<std::uint64_t>, std::uint64_t> model;
  for (int round = 0; round < 2; ++round) {
    for (const auto& bytes : keys) {
      const std::vector<std::uint64_t> key(bytes.begin(), bytes.end());
      const auto entry = table.hit(key);
      const bool found = entry != HistTable::kNoEntry;
      RC_ASSERT(found == (model.contains(key) || model.size() < kCapacity));
      if (!found) continue;
      const std::uint64_t counted = ++table.numbers(entry)[0];
      const std::uint64_t expected = ++model[key];
      RC_ASSERT(counted == expected);
    }
  }
  RC_ASSERT(table.entries().size() == model.size());
  RC_ASSERT(table.totals.hits + table.totals.dropped == 2 * keys.size());
}

TEST(Hist, FillsItsLargestTable) {
  sample::Bench bench;
  ASSERT_EQ(0, bench.trigger("begin", "hist:keys=size:size=131072"));
  for (std::uint64_t key = 0; key < kMaxHistSize + 5; ++key) bench.hit("begin", {key << 32, ""});
  EXPECT_TRUE(bench.hist("begin").ends_with("Hits: 131072\n    Entries: 131072\n    Dropped: 5\n"));
}

TEST(Hist, GoesWithTheHistogramWhoseVariableItReads) {
  sample::Bench bench;
  ASSERT_EQ(0, bench.trigger("begin", "hist:keys=id:first=size"));
  ASSERT_EQ(0, bench.trigger("end", "hist:keys=id:vals=$first"));
  ASSERT_EQ(0, bench.trigger("end", "hist:keys=port"));
  bench.settled([&] { bench.file("begin").drop_hook(); });
  EXPECT_EQ(listed_command(bench.triggers("end")),
            "hist:keys=port:vals=hitcount:sort=hitcount:size=2048");
}

TEST(Hist, PassesASignedFieldToAnySignedTypeOfItsSize) {
  sample::Bench bench;
  ASSERT_TRUE(bench.define_synthetic("signs pid_t pid; int id"));
  EXPECT_EQ(bench.trigger("begin", "hist:keys=id:onmatch(app.begin).signs(common_pid,id)"), 0);
  EXPECT_EQ(bench.trigger("begin", "hist:keys=id:onmatch(app.begin).signs(delta,id)"), EINVAL);
}

TEST(Hist, SumsAndSortsItsEntries) {
  sample::Bench bench;
  ASSERT_EQ(0, bench.trigger("begin", "hist:keys=name:vals=size:sort=size.descending"));
  bench.hit("begin", {1, "few"});
  bench.hit("begin", {20, "many"});
  bench.hit("begin", {2, "few"});
  EXPECT_THAT(
      bench.hist("begin"),
      testing::ContainsRegex("many +. hitcount: +1 +size: +20\n.*few +. hitcount: +2 +size: +3\n"));
}

TEST(Hist, CountsOnlyTheHitsMadeWhileItIsActive) {
  sample::Bench bench;
  bench.enable("begin", true);
  bench.hit("begin", {1, ""});
  for (const char* suffix : {"", ":pause", ":continue"}) {
    ASSERT_EQ(0, bench.trigger("begin", std::string("hist:keys=id") + suffix));
    bench.hit("begin", {1, ""});
  }
  EXPECT_THAT(bench.hist("begin"), HasSubstr("Hits: 2\n"));
}

TEST(Hist, PairsEachStartWithOneEnd) {
  sample::Bench bench;
  ASSERT_EQ(0, bench.trigger("begin", "hist:keys=id:start=common_timestamp"));
  ASSERT_EQ(
      0,
      bench.trigger(
          "end", "hist:keys=id:took=common_timestamp-$start:onmatch(app.begin).made($took,name)"));
  bench.enable("made", true);
  bench.hit("begin", {7, ""}, 100);
  bench.hit("end", {8, "other"}, 120);
  bench.hit("end", {7, "first"}, 142);
  bench.hit("end", {7, "second"}, 150);
  bench.drain();
  EXPECT_EQ(bench.records(), "made: size=42 name=first ");
}

TEST(Hist, AddsLostHitsToEveryTableThatTheyMightHaveReached) {
  sample::Bench bench;
  ASSERT_EQ(0, bench.trigger("begin", "hist:keys=id:onmatch(app.begin).made(size,name)"));
  ASSERT_EQ(0, bench.trigger("made", "hist:keys=size"));
  ASSERT_EQ(0, bench.trigger("end", "hist:keys=size"));
  bench.event("begin").misses = 3;
  EXPECT_THAT(bench.hist("made"), HasSubstr("Lost: 3\n"));
  EXPECT_THAT(bench.hist("begin"), HasSubstr("Lost: 3\n"));
  EXPECT_THAT(bench.hist("end"), testing::Not(HasSubstr("Lost")));
}

TEST(Hist, DividesExactly) {
  sample::Bench bench;
  ASSERT_EQ(0, bench.trigger("begin", "hist:keys=size/3,size/id"));
  bench.hit("begin", {10, ""});
  bench.hit("begin", {0, ""});
  const std::string text = bench.hist("begin");
  EXPECT_THAT(text, HasSubstr("{ size/3:          3, size/id:          1 }"));
  EXPECT_THAT(text, HasSubstr("{ size/3:          0, size/id: 18446744073709551615 }"));
}

TEST(Hist, PrintsASavedStackAsFrames) {
  sample::Bench bench;
  ASSERT_EQ(0,
            bench.trigger("begin", "hist:keys=id:most=size:onmax($most).save(common_stacktrace)"));
  bench.hit("begin", {1, ""});
  EXPECT_THAT(bench.hist("begin"),
              HasSubstr("common_stacktrace: \n         main+0x10/0x100\n         0x2020\n"));
}

TEST(Hist, NamesTheSystemCallsAtBothEndsOfEachRange) {
  EXPECT_EQ(syscall_name(0), "sys_read");
  EXPECT_EQ(syscall_name(335), "sys_uretprobe");
  EXPECT_EQ(syscall_name(336), "unknown_syscall");
  EXPECT_EQ(syscall_name(424), "sys_pidfd_send_signal");
  EXPECT_EQ(syscall_name(462), "sys_mseal");
  EXPECT_EQ(syscall_name(463), "unknown_syscall");
}

TEST(Hist, ACycleOfSyntheticEventsEnds) {
  sample::Bench bench;
  for (const char* event : {"begin", "made"}) {
    ASSERT_EQ(0, bench.trigger(event, "hist:keys=name:onmatch(app.end).made(size,name)"));
  }
  bench.hit("begin", {1, "once"});
  EXPECT_THAT(bench.hist("made"),
              HasSubstr("Hits: 3\n    Entries: 1\n    Dropped: 0\n    Lost: 1\n"));
}

TEST(Hist, RefusesWhatPassesALimitAndSaysWhich) {
  sample::Bench bench;
  const auto log = [&] { return bench.top().error_log().text(); };
  EXPECT_EQ(bench.trigger("begin",
                          "hist:keys=id:size=131072:a=name,b=name,c=name,d=name,e=name,"
                          "f=name,g=name"),
            ENOMEM);
  EXPECT_THAT(log(), HasSubstr("256 MiB max"));

  for (std::size_t i = 0; i <= kMaxHistsPerEvent; ++i) {
    EXPECT_EQ(bench.trigger("begin", "hist:keys=id if id == " + std::to_string(i)),
              i < kMaxHistsPerEvent ? 0 : ENOSPC);
  }
  EXPECT_THAT(log(), HasSubstr("on one event (64 max)"));
}

TEST(Trigger, RefusesWhatPassesALimitAndSaysWhich) {
  sample::Bench bench;
  static_assert(kMaxTriggersPerEvent == kMaxLinkedHists);
  for (std::size_t i = 0; i <= kMaxTriggersPerEvent; ++i) {
    const std::string name = "event" + std::to_string(i);
    const int expected = i < kMaxTriggersPerEvent ? 0 : ENOSPC;
    ASSERT_TRUE(bench.define_synthetic(name + " u8 id"));
    ASSERT_EQ(bench.trigger("begin", "enable_event:synthetic:" + name), expected);
    ASSERT_EQ(bench.trigger(name, "hist:keys=id:kept=id"), expected);
  }
  const std::string log = bench.top().error_log().text();
  EXPECT_THAT(log, HasSubstr("Too many triggers on one event (1024 max)"));
  EXPECT_THAT(log, HasSubstr("variables or actions (1024 max)"));
}

RC_GTEST_PROP(SyntheticCommand, ReadsItsOwnListing, ()) {
  std::string text = "event";
  for (int field = *rc::gen::element(1, 2, 7, 64); field > 0; --field) {
    const std::string name = " f" + std::to_string(field);
    text += one_of(" u8" + name, "\tunsigned  long" + name, " char" + name + "[16]",
                   " char[]" + name, " long" + name + "[]", " pid_t" + name);
    text += one_of(";", " ; ", "");
  }
  const auto format_of = [](const std::string& line) {
    return *parse_synthetic_fields(*parse_synthetic_command(line));
  };
  const EventFormat first = format_of(text);
  const EventFormat second = format_of("event\t" + synthetic_fields_text(first));
  RC_ASSERT(synthetic_fields_text(second) == synthetic_fields_text(first));
  RC_ASSERT(second.print_format == first.print_format);
  RC_ASSERT(second.fields.back().offset == first.fields.back().offset);
}

}  // namespace
}  // namespace utracefs::fs
