#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace utracefs::probes {

/// Instructions that jump away if a 16-bit counter is 0, and otherwise go on.
struct SemaphoreTest {
  std::int64_t counter;  ///< From their start.
  std::size_t jump;      ///< Where the jump is among them.
  std::size_t length;
};

/// The test that `code` starts with: `cmpw $0`, or `movzwl` and `test`, and then `je`.
inline std::optional<SemaphoreTest> match_semaphore_test(std::span<const std::uint8_t> code) {
  constexpr std::size_t kLongest = 18;
  if (code.size() < kLongest) return std::nullopt;
  const auto has = [&](std::size_t at, std::initializer_list<int> bytes) {
    return std::ranges::equal(code.subspan(at, bytes.size()), bytes);
  };
  std::int32_t displacement = 0;
  std::memcpy(&displacement, &code[3], sizeof displacement);
  const int reg = code[2] >> 3;
  SemaphoreTest test{};
  if (has(0, {0x66, 0x83, 0x3d}) && code[7] == 0) {
    test = {displacement + std::int64_t{8}, 8, 0};
  } else if (has(0, {0x0f, 0xb7}) && (code[2] & 0xc7) == 5 &&
             has(7, {0x66, 0x85, 0xc0 + reg * 9})) {
    test = {displacement + std::int64_t{7}, 10, 0};
  } else {
    return std::nullopt;
  }
  if (!has(test.jump, {0x74}) && !has(test.jump, {0x0f, 0x84})) return std::nullopt;
  test.length = test.jump + (code[test.jump] == 0x74 ? 2 : 6);
  return test;
}

}  // namespace utracefs::probes
