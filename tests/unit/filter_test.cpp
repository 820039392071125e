#include "fs/filter/filter.h"

#include <fnmatch.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <limits>

#include "fs/filter/glob.h"
#include "tests/unit/sample_event.h"

namespace utracefs::fs {
namespace {

Result<Filter> parse_sample_filter(std::string_view text) {
  static const sample::Symbols kSymbols;
  return Filter::parse(text, {sample::format(), kSymbols, 8});
}

bool sample_passes(const std::string& text, std::uint64_t number, const std::string& name = "") {
  const Result<Filter> filter = parse_sample_filter(text);
  if (!filter) throw std::invalid_argument(text + ": " + filter.error().message);
  return filter->matches(sample::Item(number, name).record());
}

int pick_below(int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); }

std::string text_from(const std::string& alphabet) {
  return *rc::gen::resize(10, rc::gen::container<std::string>(rc::gen::elementOf(alphabet)));
}

struct Formula {
  std::string text;
  bool value;
  bool is_disjunction = false;
};

/// A formula over the bits of `size`, with no more parentheses than precedence needs.
Formula random_formula(std::uint64_t bits, int depth) {
  const int choice = depth == 0 ? 0 : pick_below(6);
  if (choice == 0) {
    const std::uint64_t bit = 1U << pick_below(8);
    return {"size & " + std::to_string(bit), (bits & bit) != 0};
  }
  const Formula left = random_formula(bits, depth - 1);
  if (choice == 1) return {"!(" + left.text + ")", !left.value};
  const Formula right = random_formula(bits, depth - 1);
  if (choice <= 3) return {left.text + "||" + right.text, left.value || right.value, true};
  const auto tight = [](const Formula& part) {
    return part.is_disjunction ? "(" + part.text + ")" : part.text;
  };
  return {tight(left) + " && " + tight(right), left.value && right.value};
}

template <typename T>
void check_comparisons(const std::string& field) {
  using Limits = std::numeric_limits<T>;
  const auto any = rc::gen::oneOf(rc::gen::arbitrary<T>(),
                                  rc::gen::element<T>(Limits::min(), Limits::max(), 0, 1));
  const T value = *any;
  const T constant = *any;
  const auto passes = [&](const char* comparison) {
    return sample_passes(field + comparison + std::to_string(constant), value);
  };
  RC_ASSERT(passes("==") == (value == constant));
  RC_ASSERT(passes("!=") == (value != constant));
  RC_ASSERT(passes("<") == (value < constant));
  RC_ASSERT(passes("<=") == (value <= constant));
  RC_ASSERT(passes(">") == (value > constant));
  RC_ASSERT(passes(">=") == (value >= constant));
  RC_ASSERT(passes("&") == ((value & constant) != 0));
}

RC_GTEST_PROP(Filter, AgreesWithTheLogicOfCpp, ()) {
  const std::uint64_t bits = pick_below(256);
  const Formula formula = random_formula(bits, 5);
  RC_ASSERT(sample_passes(formula.text, bits) == formula.value);
}

RC_GTEST_PROP(Filter, ComparesEachWidthAndSignAsCppDoes, ()) {
  check_comparisons<std::uint64_t>("size");
  check_comparisons<std::int64_t>("delta");
  check_comparisons<std::int32_t>("id");
  check_comparisons<std::uint16_t>("port");
  check_comparisons<std::int8_t>("tiny");
}

RC_GTEST_PROP(Filter, PutsEachCaretInOrJustPastTheText, ()) {
  std::string text;
  for (int count = pick_below(9); count > 0; --count) {
    text += *rc::gen::element<std::string>("id", "name", "==", "~", "&", "&&", "||", "!", "(", ")",
                                           "\"", "1", "-", " ", "CPUS", "{", "}", ".function");
  }
  const Result<Filter> filter = parse_sample_filter(text);
  RC_ASSERT(filter || static_cast<std::size_t>(filter.error().column) <= text.size() + 2);
}

RC_GTEST_PROP(Glob, AgreesWithFnmatch, ()) {
  std::string pattern;
  for (int count = pick_below(6); count > 0; --count) {
    pattern += *rc::gen::element<std::string>("a", "b", "*", "*", "?", "[ab]", "[!a]", "[a-c]",
                                              "[]a]", "\\*");
  }
  for (int round = 0; round < 20; ++round) {
    const std::string text = text_from("aabbc*]");
    RC_ASSERT(glob_matches(pattern, text) == (::fnmatch(pattern.c_str(), text.c_str(), 0) == 0));
  }
}

TEST(Glob, DoesNotBacktrackExponentially) {
  std::string pattern;
  while (pattern.size() < 250) pattern += "*a";
  EXPECT_FALSE(glob_matches(pattern + "b", std::string(4000, 'a')));
}

TEST(Filter, NestsUpToItsLimit) {
  const auto nested = [](std::size_t depth) {
    return std::string(depth, '(') + "id == 1" + std::string(depth, ')');
  };
  EXPECT_TRUE(sample_passes(nested(kMaxFilterNesting), 1));
  const Result<Filter> deeper = parse_sample_filter(nested(kMaxFilterNesting + 1));
  ASSERT_FALSE(deeper);
  EXPECT_EQ(deeper.error().code, E2BIG);
  EXPECT_EQ(deeper.error().message, "Too many nested '(' (256 max)");
}

TEST(Filter, MatchesAddressesInsideAFunction) {
  EXPECT_FALSE(sample_passes("size.function == main", 0xfff));
  EXPECT_TRUE(sample_passes("size.function == main", 0x1000));
  EXPECT_TRUE(sample_passes("size.function == 0x1080", 0x10ff));
  EXPECT_TRUE(sample_passes("size.function != main", 0x1100));
}

TEST(Filter, ReadsAFixedStringThatHasNoNul) {
  EXPECT_TRUE(sample_passes("tag == 'apple'", 0, "applesauce"));
  EXPECT_TRUE(sample_passes("tag ~ '*le' && name ~ '*ce'", 0, "applesauce"));
}

TEST(Filter, TakesStridesInAListOfCpus) {
  for (std::uint64_t cpu = 0; cpu < 10; ++cpu) {
    EXPECT_EQ(sample_passes("port & CPUS{0-N:2/4}", cpu), cpu < 8 && cpu % 4 < 2) << cpu;
  }
}

}  // namespace
}  // namespace utracefs::fs
