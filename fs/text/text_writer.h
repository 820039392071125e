#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace utracefs::fs {

/// Appends small pieces to a string, at a fraction of the cost of doing so one by one. They reach
/// the string when the writer is destroyed, at the latest.
class TextWriter {
 public:
  explicit TextWriter(std::string& out) : out_(out) {}
  ~TextWriter() { flush(); }
  TextWriter(const TextWriter&) = delete;
  TextWriter& operator=(const TextWriter&) = delete;

  [[gnu::always_inline]] void put(char c) { *take(1) = c; }

  [[gnu::always_inline]] void put(std::string_view text) {
    if (text.size() > kRoom) {
      flush().append(text);
    } else if (char* const to = take(text.size()); text.size() > kTiny) {
      // For a memcpy of bounded size GCC emits `rep movs`, which is slow to start.
      std::copy(text.begin(), text.end(), to);
    } else if (!text.empty()) {
      to[0] = text.front();
      to[text.size() / 2] = text[text.size() / 2];
      to[text.size() - 1] = text.back();
    }
  }

  /// Padded on the left to `width`.
  void decimal(std::uint64_t value, std::size_t width = 0, char fill = ' ') {
    // 1233 / 4096 is the logarithm of 2.
    const std::size_t least = std::bit_width(value | 1) * 1233 / 4096;
    const std::size_t digits = least + ((value | 1) >= kPowersOfTen[least] ? 1 : 0);
    const std::size_t size = std::max(digits, width);
    char* const start = take(size);
    char* at = start + size;
    for (; value >= 10; value /= 100) {
      std::memcpy(at -= 2, kDigitPairs[value % 100].data(), 2);
    }
    if (digits % 2 != 0) *--at = static_cast<char>('0' + value);
    while (at != start) *--at = fill;
  }

  void signed_decimal(std::uint64_t value) {
    const bool is_negative = static_cast<std::int64_t>(value) < 0;
    if (is_negative) put('-');
    decimal(is_negative ? 0 - value : value);
  }

  /// With `0x` in front.
  void hex(std::uint64_t value) {
    const std::size_t digits = (std::bit_width(value | 1) + 3) / 4;
    char* const start = take(2 + digits);
    start[0] = '0';
    start[1] = 'x';
    for (char* at = start + 2 + digits; at != start + 2; value >>= 4) {
      *--at = "0123456789abcdef"[value & 15];
    }
  }

  /// As "    4.203302", to the nearest microsecond.
  void seconds(std::uint64_t nanoseconds) {
    const std::uint64_t microseconds = (nanoseconds + 500) / 1000;
    decimal(microseconds / 1'000'000, 5);
    const auto fraction = static_cast<std::uint32_t>(microseconds % 1'000'000);
    char* const at = take(7);
    at[0] = '.';
    std::memcpy(at + 1, kDigitPairs[fraction / 10'000].data(), 2);
    std::memcpy(at + 3, kDigitPairs[fraction / 100 % 100].data(), 2);
    std::memcpy(at + 5, kDigitPairs[fraction % 100].data(), 2);
  }

  /// The string, with all that was written so far, for someone else to append to.
  [[gnu::noinline]] std::string& flush() {
    out_.append(pending_.data(), size_);
    size_ = 0;
    return out_;
  }

 private:
  static constexpr std::size_t kRoom = 128;
  static constexpr std::size_t kTiny = 3;  ///< Copied without a call.
  static constexpr auto kPowersOfTen = [] {
    std::array<std::uint64_t, 20> powers{1};
    for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
    return powers;
  }();
  static constexpr auto kDigitPairs = [] {
    std::array<std::array<char, 2>, 100> pairs{};
    for (int n = 0; n < 100; ++n) {
      pairs[n] = {static_cast<char>('0' + n / 10), static_cast<char>('0' + n % 10)};
    }
    return pairs;
  }();

  [[gnu::always_inline]] char* take(std::size_t size) {
    if (size_ + size > kRoom) [[unlikely]]
      flush();
    size_ += size;
    return &pending_[size_ - size];
  }

  std::string& out_;
  std::size_t size_ = 0;
  std::array<char, kRoom> pending_;
};

}  // namespace utracefs::fs
