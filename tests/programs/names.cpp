// On "call N", calls each function of libnames, and strlen and memcpy, N times.
// On "old N", calls the old version of versioned().
//
// compile: -fno-builtin -U_FORTIFY_SOURCE
// link: libnames
#include <array>

#include "tests/lib/program.h"
#include "tests/programs/libnames.h"

extern "C" long old_versioned(long number);
asm(".symver old_versioned, versioned@NAMES_1");

namespace {

constexpr std::size_t kLength = 1234;

void call_each(long number) {
  CHECK(versioned(number) == number + 2);
  CHECK(chosen(number) == number + 7);
  CHECK(call_statics(number) == number + 27);
  CHECK(global_function(number) == number + 8);
  CHECK(names::overloaded(number) == number + 9);
  CHECK(names::overloaded("\2", number) == number + 2);
  CHECK(names::Widget{3}.resize(number) == number + 3);

  std::array<char, kLength + 1> text{};
  std::array<char, kLength + 1> copy{};
  std::memset(text.data(), 'x', kLength);
  std::memcpy(copy.data(), text.data(), kLength);
  CHECK(std::strlen(copy.data()) == kLength);
}

}  // namespace

int main() {
  program::serve([](std::string_view word, long count) {
    for (long number = 0; number < count; ++number) {
      if (word == "old") {
        CHECK(old_versioned(number) == number + 1);
      } else {
        call_each(number);
      }
    }
    return count;
  });
}
