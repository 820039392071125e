#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "daemon/format/call_tree.h"
#include "daemon/format/flame_graph.h"
#include "daemon/format/graph_printer.h"
#include "daemon/format/json.h"
#include "daemon/format/text.h"
#include "daemon/parse/calls.h"
#include "probes/base/text.h"

namespace utracefs::cli {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

std::size_t occurrences(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

/// A line of utracefs/call_pipe.
std::string call_line(const std::string& kind, int time, int depth, int duration,
                      const std::string& name, int tid = 7) {
  return kind + '\t' + std::to_string(time) + "\t7\t" + std::to_string(tid) + '\t' +
         std::to_string(depth) + '\t' + std::to_string(duration) + "\tprogram\t" + name + '\t' +
         name + "\tcomm";
}

struct Graphed {
  std::string text;
  CallTree tree{CallTree::Unit::kNanoseconds};
};

Graphed graph_of(const std::vector<std::string>& lines,
                 CallReader::Records records = CallReader::Records::kAll) {
  Graphed result;
  GraphPrinter printer(result.text);
  CallTreeBuilder builder(result.tree);
  CallReader reader(records);
  reader.add_listener(printer);
  reader.add_listener(builder);
  for (const std::string& line : lines) reader.read(line);
  reader.finish();
  return result;
}

RC_GTEST_PROP(ShownText, HoldsNoControlAndStandsForItsBytes, (const std::string& bytes)) {
  const std::string text = displayable(bytes, "\\");
  RC_ASSERT(std::ranges::none_of(text, [](char c) { return (c >= 0 && c < ' ') || c == 0x7f; }));
  RC_ASSERT(unescaped(text) == bytes);
  RC_ASSERT(unescaped(printable(bytes)) == bytes);
}

TEST(ShownText, KeepsUtf8ButNotWhatATerminalOrXmlWouldMisread) {
  EXPECT_EQ(displayable("caf\xc3\xa9"), "caf\xc3\xa9");
  EXPECT_EQ(displayable("\xc2\x9b \xc0\xaf \xef\xbf\xbf \xc3"),
            R"(\xc2\x9b \xc0\xaf \xef\xbf\xbf \xc3)");
}

TEST(ShownText, DurationsHaveThreeFigures) {
  EXPECT_EQ(duration_text(999), "999 ns");
  EXPECT_EQ(duration_text(9'996), "10.0 us");
  EXPECT_EQ(duration_text(999'600), "1.00 ms");
  EXPECT_EQ(duration_text(4'000'000'000'000), "4000 s");
  EXPECT_EQ(count_text(1'234'567, "process"), "1,234,567 processes");
}

TEST(ShownText, DurationsAreReadWithOrWithoutAUnit) {
  EXPECT_EQ(parse_duration("1.5", 1s), 1500ms);
  EXPECT_EQ(parse_duration("20us", 1s), 20us);
  for (const char* bad : {"", "ms", "-1", "nan", "inf", "1e30", "3 s", "1h"}) {
    EXPECT_FALSE(parse_duration(bad, 1s)) << bad;
  }
}

TEST(CallGraph, NestsCallsAndKeepsThreadsApart) {
  const Graphed graph =
      graph_of({call_line("entry", 1000, 0, 0, "a"), call_line("entry", 1100, 0, 0, "c", 8),
                call_line("entry", 2000, 1, 0, "b"), call_line("exit", 2200, 0, 1100, "c", 8),
                call_line("exit", 3500, 1, 1500, "b"), call_line("exit", 5000, 0, 4000, "a")});
  EXPECT_THAT(graph.text, testing::EndsWith("      7)                  |  a() {\n"
                                            "      8)         1.100 us |  c();\n"
                                            "      7)         1.500 us |    b();\n"
                                            "      7)         4.000 us |  } /* a */\n"));
  EXPECT_EQ(folded_stacks(graph.tree), "a 2500\na;b 1500\nc 1100\n");
}

TEST(CallGraph, NeverPairsAnEntryWithAnotherCallsReturn) {
  const Graphed graph = graph_of({call_line("entry", 1000, 0, 0, "a"), "lost\t0\t0\t0\t0\t2",
                                  call_line("exit", 9000, 0, 1000, "a")});
  EXPECT_THAT(graph.text, HasSubstr("/* LOST 2 records */\n"));
  EXPECT_THAT(graph.text, HasSubstr("} /* a has not returned */\n      7)         1.000 us |  } "));
}

TEST(CallGraph, IsRebuiltFromReturnsAlone) {
  const Graphed graph =
      graph_of({call_line("exit", 30, 2, 10, "c"), call_line("exit", 40, 1, 25, "b"),
                call_line("exit", 70, 1, 20, "b"), call_line("exit", 100, 0, 90, "a"),
                call_line("exit", 300, 3, 5, "d")},
               CallReader::Records::kExitsOnly);
  EXPECT_EQ(folded_stacks(graph.tree), "a 45\na;b 35\na;b;c 10\nd 5\n");
}

RC_GTEST_PROP(CallGraph, BracesBalanceWhateverIsMissing, (bool exits_only)) {
  std::vector<std::string> lines;
  for (int time = 100, end = *rc::gen::inRange(100, 160); time < end; ++time) {
    const bool is_entry = !exits_only && *rc::gen::arbitrary<bool>();
    lines.push_back(call_line(is_entry ? "entry" : "exit", time, *rc::gen::inRange(0, 4),
                              *rc::gen::inRange(0, 5), *rc::gen::element<std::string>("f", "g"),
                              *rc::gen::inRange(1, 3)));
  }
  const Graphed graph =
      graph_of(lines, exits_only ? CallReader::Records::kExitsOnly : CallReader::Records::kAll);
  std::uint64_t calls = 0;
  for (const CallTree::Node& node : graph.tree.nodes()) calls += node.calls;
  RC_ASSERT(calls == occurrences(graph.text, "();") + occurrences(graph.text, "} /*"));
  RC_ASSERT(occurrences(graph.text, "{") <= occurrences(graph.text, "}"));
}

RC_GTEST_PROP(FlameGraph, NoNameOrTitleMakesMarkup, ()) {
  const auto name = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("<>&\"]/g\n")));
  const auto markup = [](const std::string& text) {
    CallTree tree(CallTree::Unit::kNanoseconds);
    tree.add(tree.child(CallTree::kRoot, text), 1, 100);
    const std::string svg = flame_graph(tree, text);
    return std::vector{occurrences(svg, "<"), occurrences(svg, ">"),
                       occurrences(svg, "&") - occurrences(svg, "&lt;") - occurrences(svg, "&gt;") -
                           occurrences(svg, "&amp;")};
  };
  RC_ASSERT(markup(name) == markup("plain"));
}

TEST(FlameGraph, KeepsTheWidestFramesOfADeepTree) {
  CallTree tree(CallTree::Unit::kNanoseconds);
  CallTree::Index node = CallTree::kRoot;
  for (std::size_t depth = 0; depth < kMaxFlameFrames + 9; ++depth) {
    node = tree.child(node, "f");
    tree.add(node, 1, 1);
  }
  const std::string svg = flame_graph(tree, "deep");
  EXPECT_EQ(occurrences(svg, "<g data-frame"), kMaxFlameFrames);
  EXPECT_THAT(svg, HasSubstr("Left out: the narrowest 10 frames."));
}

TEST(FlameGraph, LeavesOutManyFramesThatNoZoomWouldShow) {
  CallTree tree(CallTree::Unit::kNanoseconds);
  tree.add(tree.child(CallTree::kRoot, "wide"), 1, 1'000'000'000);
  for (int index = 0; index < 500; ++index) {
    tree.add(tree.child(CallTree::kRoot, std::to_string(index)), 1, index < 300 ? 100'000 : 100);
  }
  EXPECT_THAT(flame_graph(tree, "wide"), HasSubstr("Left out: the narrowest 200 frames."));
}

TEST(Timeline, WhenFullStillEndsTheCallsThatItHasBegun) {
  const FunctionName function = {"program", "f", "f"};
  const std::string comm = "comm";
  TraceEvents timeline;
  Call call = {&function, &comm, 1, 1, 0, 0, 5};
  for (call.start = 1; !timeline.is_full(); ++call.start) timeline.enter(call);
  timeline.enter(call);
  timeline.leave(call);
  call.start = 1000;
  timeline.leave(call);
  timeline.close();
  const std::string text = timeline.take_text();
  EXPECT_EQ(occurrences(text, R"("ph":"X")"), 1U);
  EXPECT_THAT(text, HasSubstr(R"("ts":1.0,"dur":0.005)"));
}

}  // namespace
}  // namespace utracefs::cli
