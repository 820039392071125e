#include "fs/text/text_writer.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <vector>

namespace utracefs::fs {
namespace {

TEST(TextWriter, WritesNumbersOfEveryLengthAsFmtDoes) {
  std::vector<std::uint64_t> values = {UINT64_MAX, std::uint64_t{1} << 63};
  for (std::uint64_t power = 1; values.size() < 62; power *= 10) {
    values.insert(values.end(), {power - 1, power, power + 5});
  }
  for (std::uint64_t power = 1; power != 0; power *= 2)
    values.insert(values.end(), {power - 1, power});
  std::string expected;
  std::string text;
  TextWriter writer(text);
  for (const std::uint64_t value : values) {
    const std::string words(value % 300, ' ');
    expected += fmt::format("{0:06}{1}{0:#x}{2}", value, words, static_cast<std::int64_t>(value));
    writer.decimal(value, 6, '0');
    writer.put(words);
    writer.hex(value);
    writer.signed_decimal(value);
  }
  EXPECT_EQ(writer.flush(), expected);
}

TEST(TextWriter, WritesShortTextsAndTimes) {
  std::string text;
  TextWriter writer(text);
  for (const char* word : {"", "a", "bc", "def", "ghij"}) writer.put(word);
  for (const std::uint64_t time : {499ULL, 4'203'301'500ULL, 123'456'999'999'500ULL}) {
    writer.seconds(time);
    writer.put(',');
  }
  EXPECT_EQ(writer.flush(), "abcdefghij    0.000000,    4.203302,123457.000000,");
}

}  // namespace
}  // namespace utracefs::fs
