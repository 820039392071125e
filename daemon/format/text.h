#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// Text and numbers as people read them.
namespace utracefs::cli {

/// The bytes that `text` stands for, where the files have written some as \xNN.
std::string unescaped(std::string_view text);

/// `bytes` as valid UTF-8 that cannot start a line or drive a terminal. Whatever could, and each
/// character of `also`, is written as \xNN.
std::string displayable(std::string_view bytes, std::string_view also = {});

/// Three figures and a unit: "950 ns", "12.3 us", "1.50 s".
std::string duration_text(std::uint64_t nanoseconds);
/// A number with ns, us, ms or s. Without a unit it counts in `unit`. At most a year.
std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text,
                                                       std::chrono::nanoseconds unit);
/// "1,234,567".
std::string count_text(std::uint64_t count);
/// "1 call", "1,200 calls".
std::string count_text(std::uint64_t count, std::string_view noun);

/// 0 if `whole` is.
double percentage(std::uint64_t part, std::uint64_t whole);

}  // namespace utracefs::cli
