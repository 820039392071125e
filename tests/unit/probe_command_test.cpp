#include "fs/probe/probe_command.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

namespace utracefs::fs::probe_command_test {
namespace {

using probes::FetchArg;
using rc::gen::apply;
using rc::gen::element;
using testing::ElementsAre;
using Text = rc::Gen<std::string>;

Result<ProbeCommand> parse(std::string_view text) { return parse_probe_command(CommandLine(text)); }
FetchArg fetch_of(const std::string& text) { return parse("p f " + text)->arguments.at(0).fetch; }

template <typename... Choice>
Text one_of(Choice... choices) {
  return element(std::string(choices)...);
}

template <typename... Part>
Text joined(const Part&... parts) {
  return apply([](const auto&... texts) { return (texts + ...); }, parts...);
}

Text number() {
  return rc::gen::oneOf(
      one_of("0", "010", "0x1F"),
      rc::gen::map(rc::gen::inRange(1, 9999), [](int n) { return std::to_string(n); }));
}

Text value(int depth) {
  Text simple =
      rc::gen::oneOf(one_of("$stack", "$stack7", "@0x1000"), joined(one_of("\\"), number()));
  if (depth == 0) return simple;
  return rc::gen::oneOf(
      simple, joined(one_of("+", "-", "+u"), number(), one_of("("), value(depth - 1), one_of(")")));
}

Text argument() {
  return rc::gen::oneOf(
      one_of("$comm", R"(\"text")"),
      joined(value(3), one_of("", ":s8", ":x16", ":char", ":b3@2/32")),
      joined(one_of("+8("), value(2), one_of("):string", "):ustring[2]", "):u16[64]", "):symbol")));
}

Text definition() {
  const Text name = one_of("", ":e", ":g-1/e", ":g/", ":g.e");
  const Text symbol =
      joined(one_of("", "libstdc++.so.6:", "ld-linux:"),
             one_of("f", "f.isra.0", "f@V_1", "str*", R"x("a::operator/(b*, c)")x"));
  const Text arguments = rc::gen::map(
      rc::gen::resize(
          6, rc::gen::container<std::vector<std::string>>(joined(one_of(" ", "\t "), argument()))),
      [](const std::vector<std::string>& words) {
        std::string text;
        for (const std::string& word : words) text += word;
        return text;
      });
  const Text head = rc::gen::oneOf(
      joined(one_of("p", "r", "r12"), name, one_of(" "), symbol, one_of("", "+5", "+0x0%return")),
      joined(one_of("p", "r"), name, one_of(" 0x4011f0", " 4096%return")),
      joined(one_of("f"), name, one_of(" "), symbol, one_of("", "%return")),
      joined(one_of("p", "r"), name, one_of(" /a/b-c.so:", " ./a:b:"), number(),
             one_of("", "(0x20)")));
  return joined(head, arguments);
}

RC_GTEST_PROP(ProbeCommand, ListsAsALineThatMeansTheSame, ()) {
  const auto command = parse(*definition());
  RC_ASSERT(static_cast<bool>(command));
  const auto again = parse(print_probe_command(*command));
  RC_ASSERT(again && *again == *command);
}

RC_GTEST_PROP(ProbeCommand, TakesOrPointsAtADamagedLine, ()) {
  std::string text = *definition();
  text[*rc::gen::inRange<std::size_t>(0, text.size())] =
      *rc::gen::elementOf(std::string(" :/()[]\"%+-@$\\=0z"));
  const CommandLine line(text);
  const auto command = parse_probe_command(line);
  if (command) {
    const auto again = parse(print_probe_command(*command));
    RC_ASSERT(again && *again == *command);
  } else {
    RC_ASSERT(command.error().column >= 0);
    RC_ASSERT(command.error().column <= line.column(line.size()) + int{kMaxExpressionLength});
  }
}

TEST(ProbeCommand, SplitsTheModuleOffBeforeTheOffset) {
  EXPECT_EQ(parse("p libstdc++.so.6:__cxa_throw+4")->location,
            (WrittenLocation{WrittenLocation::Kind::kSymbol, "libstdc++.so.6", "__cxa_throw", 4}));
}

TEST(ProbeCommand, TakesAQuotedNameAsItIs) {
  const auto command = parse(R"x(p:e lib:"a::operator%(char const*, int)"%return $retval)x");
  ASSERT_TRUE(command);
  EXPECT_EQ(command->location, (WrittenLocation{WrittenLocation::Kind::kFunction, "lib",
                                                "a::operator%(char const*, int)"}));
  EXPECT_TRUE(command->on_return);
  EXPECT_EQ(command->arguments.size(), 1U);
}

TEST(ProbeCommand, GivesEveryPlaceAnIdentifierForAName) {
  EXPECT_EQ(parse("p ld-linux:a.b+3")->event, "p_ld_linux_a_b_3");
  EXPECT_EQ(parse("f open%return")->event, "open__exit");
  EXPECT_EQ(parse("r /lib/libc.so.6:0x10")->event, "p_libc_0x10");
  EXPECT_EQ(parse("p " + std::string(200, 'x'))->event.size(), kMaxNameLength);
}

TEST(ProbeCommand, LoadsAllButTheOutermostDereference) {
  const FetchArg fetch = fetch_of("+16(-8(+0x20($stack2))):s16[3]");
  EXPECT_EQ(fetch.reg, probes::Register::kSp);
  EXPECT_THAT(fetch.loads, ElementsAre(16, 32, -8));
  EXPECT_EQ(fetch.store, FetchArg::Store::kMemory);
  EXPECT_EQ(fetch.offset, 16);
  EXPECT_EQ(fetch.size, 2);
  EXPECT_EQ(fetch.count, 3);
}

TEST(ProbeCommand, ReadsAStringAtAGlobalOrBehindIt) {
  const FetchArg in_place = fetch_of("@banner+4:string");
  EXPECT_EQ(in_place.text, "banner");
  EXPECT_EQ(in_place.number, 4U);
  EXPECT_THAT(in_place.loads, ElementsAre());
  EXPECT_THAT(fetch_of("+0(@banner):string").loads, ElementsAre(0));
}

}  // namespace
}  // namespace utracefs::fs::probe_command_test
