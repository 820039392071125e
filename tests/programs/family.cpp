// Has the 256 functions member_00 to member_ff, and a few with awkward names. On "all", calls each
// member once; on "flood N", calls member_00 for 0 to N - 1; on "odd", calls the awkward ones; on
// "forge", takes a name with a newline and an escape in it; on "nest", calls member_01 from two
// frames down.
#include <sys/prctl.h>

#include "tests/lib/program.h"

// clang-format off
#define SIXTEEN(F, high)                                                                  \
  F(high##0) F(high##1) F(high##2) F(high##3) F(high##4) F(high##5) F(high##6) F(high##7) \
  F(high##8) F(high##9) F(high##a) F(high##b) F(high##c) F(high##d) F(high##e) F(high##f)
#define MEMBERS(F)                                                                    \
  SIXTEEN(F, 0) SIXTEEN(F, 1) SIXTEEN(F, 2) SIXTEEN(F, 3) SIXTEEN(F, 4) SIXTEEN(F, 5) \
  SIXTEEN(F, 6) SIXTEEN(F, 7) SIXTEEN(F, 8) SIXTEEN(F, 9) SIXTEEN(F, a) SIXTEEN(F, b) \
  SIXTEEN(F, c) SIXTEEN(F, d) SIXTEEN(F, e) SIXTEEN(F, f)
// clang-format on

static volatile long one = 1;

#define DEFINE_MEMBER(digits) \
  PROBED long member_##digits(long number) { return one * number + 0x##digits; }
MEMBERS(DEFINE_MEMBER)

PROBED long odd_with_a_name_that_is_far_too_long_for_the_name_of_an_event_first() { return one; }
PROBED long odd_with_a_name_that_is_far_too_long_for_the_name_of_an_event_second() { return one; }
// No jump fits here: the function is one byte long, and the next follows at once.
asm(R"(
  .text
  .fill 160, 1, 0xf8
  .type odd_tiny, @function
odd_tiny: ret
  .size odd_tiny, 1
  .type after_tiny, @function
after_tiny: .fill 160, 1, 0xf8
  ret
  .size after_tiny, . - after_tiny
)");

namespace shapes {
__attribute__((noinline, used)) long area(long side, const char* /*unit*/) { return one * side; }
}  // namespace shapes

PROBED long inner_caller() { return program::opaque(member_01(0)); }
PROBED long outer_caller() { return program::opaque(inner_caller()); }

int main() {
  program::serve([](std::string_view word, long count) -> long {
#define CALL_MEMBER(digits) CHECK(member_##digits(1) == 1 + 0x##digits);
    if (word == "all") {
      MEMBERS(CALL_MEMBER)
    } else if (word == "odd") {
      CHECK(odd_with_a_name_that_is_far_too_long_for_the_name_of_an_event_first() == 1);
      CHECK(odd_with_a_name_that_is_far_too_long_for_the_name_of_an_event_second() == 1);
      CHECK(program::opaque(&shapes::area)(7, "m") == 7);
    } else if (word == "forge") {
      CHECK(prctl(PR_SET_NAME, "a\n1 forged\033[m") == 0);
    } else if (word == "nest") {
      CHECK(outer_caller() == 1);
    }
    for (long number = 0; number < count; ++number) CHECK(member_00(number) == number);
    return count;
  });
}
