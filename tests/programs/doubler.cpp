// On "call N", calls twice() for 0 to N - 1. On "intact", says whether its code is unpatched.
// compile: -gdwarf-4
#include <array>

#include "tests/lib/program.h"

PROBED long twice(long number) {
  static volatile long factor = 2;
  return number * factor;
}

int main() {
  const auto* code = program::opaque(reinterpret_cast<const unsigned char*>(&twice));
  std::array<unsigned char, 8> original{};
  std::memcpy(original.data(), code, original.size());

  program::serve([&](std::string_view word, long count) -> long {
    if (word == "intact") return std::memcmp(original.data(), code, original.size()) == 0 ? 1 : 0;
    for (long number = 0; number < count; ++number) CHECK(twice(number) == 2 * number);
    return count;
  });
}
