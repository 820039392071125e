#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <array>

#include "daemon/format/json.h"
#include "daemon/parse/calls.h"
#include "daemon/parse/probe_text.h"
#include "daemon/parse/records.h"
#include "daemon/parse/tables.h"

namespace utracefs::cli {
namespace {

std::string records_as_json(std::initializer_list<std::string_view> lines) {
  std::string json;
  RecordReader reader([&](const TraceRecord& record) { json += json_line(record); });
  for (const std::string_view line : lines) reader.read(line);
  reader.flush();
  return json;
}

rc::Gen<std::string> text_of(std::vector<std::string> pieces) {
  return rc::gen::map(
      rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(std::move(pieces))),
      [](const std::vector<std::string>& chosen) {
        std::string text;
        for (const std::string& piece : chosen) text += piece;
        return text;
      });
}

TEST(ProbeText, QuotesCppNamesAndNothingElse) {
  const std::initializer_list<std::array<const char*, 3>> cases = {
      {"libc:open  p=+0($arg1):string", "libc:open p=+0($arg1):string", "open"},
      {"f%return $retval", "f%return $retval", "f__return"},
      {"f+0x4", "f+0x4", "f"},
      {"/bin/sh:0x10(0x20) a=%di", "/bin/sh:0x10(0x20) a=%di", "sh_0x10_0x20"},
      {"0x401000", "0x401000", "at_0x401000"},
      {"server.c:120 n", "server.c:120 n", "server_c_120"},
      {"lib:str*", "lib:str*", "str"},
      {"a::b", R"("a::b")", "a_b"},
      {"m:f.cpp:a::b x", R"(m:f.cpp:"a::b" x)", "a_b"},
      {R"x(m:"a::b(int, int)" x)x", R"x(m:"a::b(int, int)" x)x", "a_b"},
      {"m:a::b(int, char*) const%return x", R"(m:"a::b(int, char*) const"%return x)",
       "a_b__return"},
      {"v<a, b<c> >::f+4 x", R"("v<a, b<c> >::f"+4 x)", "v_a_b_c_f"},
      {"(anonymous namespace)::f x", R"("(anonymous namespace)::f" x)", "anonymous_namespace_f"},
      {"a::operator<< x", R"("a::operator<<" x)", "a_operator"},
      {"a::operator%%return", R"("a::operator%"%return)", "a_operator__return"},
      {"a::operator()(int) x", R"x("a::operator()(int)" x)x", "a_operator"},
      {"operator new[] x", R"("operator new[]" x)", "operator_new"},
      {"a::operator bool() const x", R"("a::operator bool() const" x)", "a_operator_bool"},
      {"f[abi:cxx11](int)", R"x("f[abi:cxx11](int)")x", "f_abi_cxx11"},
      {"operator_table x", "operator_table x", "operator_table"},
  };
  for (const auto& [typed, definition, event] : cases) {
    const ProbeText probe = parse_probe_text(typed);
    EXPECT_EQ(probe.definition(), definition);
    EXPECT_EQ(probe.event_name(), event);
  }
}

TEST(ProbeText, AFilterKeepsItsSpaces) {
  const ProbeText probe = parse_probe_text(R"(f s=$comm if  s == "a  if b")");
  EXPECT_EQ(probe.arguments, " s=$comm");
  EXPECT_EQ(probe.filter, R"(s == "a  if b")");
}

TEST(ProbeText, AStarInACppNameIsNoWildcard) {
  EXPECT_EQ(parse_location_text("f(char*, int)").glob(), "f(char[*],?int)");
  EXPECT_FALSE(parse_location_text("a::operator*").is_pattern());
  EXPECT_TRUE(parse_location_text("m:a::*").is_pattern());
}

RC_GTEST_PROP(ProbeText, KeepsWhatWasTypedAndNamesAValidEvent, ()) {
  const std::string typed = *text_of({"a", "::", ":", "<", ">", "(", ")", " ", "\"", "operator",
                                      "*", "%return", "+", " if ", " const", "[abi:", "]", "1"});
  const auto without_spaces = [](std::string text) {
    std::erase(text, ' ');
    return text;
  };
  const ProbeText probe = parse_probe_text(typed);
  RC_ASSERT(without_spaces(probe.text()) == without_spaces(typed));
  RC_ASSERT(testing::Value(probe.event_name(), testing::MatchesRegex("[a-z][a-z0-9_]{0,59}")));
}

TEST(RecordReader, ReadsEveryKindOfValue) {
  EXPECT_EQ(
      records_as_json(
          {R"x(     a-1 \x5b2] (3)-12      (     11) [001] .....    5.000007: e: (main+0x4/0x9 <- _Z1fi) )x"
           R"x(n=-3 x=0xff s="a b=\x22" no=(fault) v={"a,b","}"} c=' ' at=g+0x1/0x2 [libc] z=0)x",
           "               a-12      (     11) [001] .....    5.000007: <stack trace>", " => main",
           " => 0x12345678"}),
      R"x({"time_ns":5000007000,"comm":"a-1 [2] (3)","pid":11,"tid":12,"cpu":1,"event":"e",)x"
      R"x("function":"f(int)","caller":"main","args":{"n":-3,"x":255,"s":"a b=\"","no":null,)x"
      R"x("v":["a,b","}"],"c":" ","at":"g+0x1/0x2 [libc]","z":0},"stack":["main","0x12345678"]})x"
      "\n");
}

TEST(RecordReader, DemanglesNamesButNotStrings) {
  EXPECT_EQ(readable_record(R"(e: (_Z1fi+0x0/0x1) s="_Z1fi\xc3\xa9\x0a\x1b")"),
            "e: (f(int)+0x0/0x1) s=\"_Z1fi\xc3\xa9\\n\\x1b\"");
}

TEST(HistogramReader, AKeyCannotForgeARow) {
  const HistogramTable table = parse_histogram(
      "# event histogram\n#\n# trigger info: hist:keys=s,n.log2:vals=hitcount [active]\n#\n\n"
      "{ s: \"x, n: 1 } hitcount: 9\"    , n: ~ 2^64 } hitcount:          2\n"
      "\nTotals:\n    Hits: 2\n    Entries: 1\n    Dropped: 4\n");
  EXPECT_EQ(json_line(table), R"({"event":"","rows":[{"keys":{"s":"x, n: 1 } hitcount: 9",)"
                              R"("n.log2":"9223372036854775809-18446744073709551615"},"count":2}]})"
                              "\n");
  EXPECT_EQ(table.dropped, 4U);
}

TEST(ErrorLogReader, FindsTheCaret) {
  const auto errors = parse_error_log(
      "[    1.000001] trace_kprobe: error: Bad\n  Command: p f x\n               ^\n"
      "[    2.000001] utracefs: error: later\n");
  ASSERT_EQ(errors.size(), 2U);
  EXPECT_EQ(errors[0].command.substr(errors[0].column), "x");
  EXPECT_EQ(errors[1].message, "later");
}

RC_GTEST_PROP(FileReaders, TakeAnyText, ()) {
  const std::string text = *text_of(
      {"\t",   "\n",         " ",       "1",           "entry", "exit",       "[",  "]",   "(",
       ")",    "=",          "{ ",      "}",           ",",     "\"",         ": ", "\\x", "-",
       " => ", "hist:keys=", "\n#\n\n", "} hitcount:", "~ 2^",  "stacktrace", "_Z"});
  RC_ASSERT(records_as_json({text, text}).find('\t') == std::string::npos);
  RC_ASSERT(json_line(parse_histogram(text)).ends_with("}\n"));
  RC_ASSERT(parse_profile_paths(text).nodes().size() <= text.size() + 1);
  RC_ASSERT(parse_error_log(text).size() <= text.size());
  RC_ASSERT(readable_record(text).find('\x11') == std::string::npos);
  CallReader().read(text);
}

}  // namespace
}  // namespace utracefs::cli
