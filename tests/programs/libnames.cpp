// Functions whose names are not plain: versioned, chosen at load time, static, or mangled.
// link: -fuse-ld=bfd -Wl,--version-script=@DIR@/libnames.map -Wl,--build-id
#include "tests/programs/libnames.h"

#include "tests/lib/program.h"

namespace {

/// Leaves every function room for a jump.
long add(long number, long amount) { return program::opaque(number) + program::opaque(amount); }

}  // namespace

PROBED long versioned_old(long number) { return add(number, 1); }
PROBED long versioned_new(long number) { return add(number, 2); }
PROBED long retired_old(long number) { return add(number, 3); }
asm(".symver versioned_old, versioned@NAMES_1");
asm(".symver versioned_new, versioned@@NAMES_2");
asm(".symver retired_old, retired@NAMES_1");

extern "C" {

// Tests rename both to `twin`, which one source file cannot define twice.
[[gnu::noinline]] static long first_twin(long number) { return add(number, 4); }
[[gnu::noinline]] static long second_twin(long number) { return add(number, 5); }
[[gnu::noinline]] static long hidden(long number) { return add(number, 6); }
static long implementation(long number) { return add(number, 7); }

[[gnu::used]] static decltype(&implementation) choose() { return implementation; }
long chosen(long number) __attribute__((ifunc("choose")));

// The library's own use of an IFUNC leaves a trace of the choice in its GOT; `chosen` has none.
static long other_implementation(long number) { return add(number, 12); }
[[gnu::used]] static decltype(&implementation) choose_within() { return other_implementation; }
[[gnu::visibility("hidden")]] long chosen_within(long number)
    __attribute__((ifunc("choose_within")));

long call_statics(long number) { return hidden(second_twin(first_twin(chosen_within(number)))); }

long counter = 0;

}  // extern "C"

long global_function(long number) { return add(number, 8); }

namespace names {

long overloaded(long number) { return add(number, 9); }
long overloaded(const char* text, long number) { return add(number, *text); }
long Widget::resize(long number) const { return add(number, size); }
[[gnu::abi_tag("tag")]] long tagged(long number) { return add(number, 10); }

template <typename T>
T generic(T number) {
  return add(number, 11);
}
template long generic(long);

}  // namespace names
