// compile: -fno-builtin
//
// Has a malloc of its own, which fails the program if it is entered twice, and spends most of its
// time in there. It prints "ready", and then never makes a system call until SIGTERM.

#include <csignal>

#include "tests/lib/program.h"

namespace {

alignas(16) char heap[16 << 20];
std::size_t used = 0;
volatile bool is_busy = false;
volatile sig_atomic_t is_ending = 0;

void spin(int rounds) {
  for (int i = 0; i < rounds; ++i) i = program::opaque(i);
}

// The entries jump here, so no frame of theirs is on the stack.
[[gnu::noinline]] void* allocate(std::size_t size) noexcept {
  CHECK(!is_busy);
  is_busy = true;
  spin(2000);
  void* const block = heap + used;
  used += (size + 15) / 16 * 16;
  CHECK(used <= sizeof heap);
  is_busy = false;
  return block;
}

}  // namespace

PROBED void* malloc(std::size_t size) noexcept { return allocate(size); }
PROBED void* calloc(std::size_t count, std::size_t size) noexcept { return allocate(count * size); }
PROBED void free(void* /*block*/) noexcept {}
PROBED void* realloc(void* old, std::size_t size) noexcept {
  void* const block = allocate(size);
  return old == nullptr ? block : std::memmove(block, old, size);
}

int main() {
  CHECK(signal(SIGTERM, [](int) { is_ending = 1; }) != SIG_ERR);
  CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
  while (is_ending == 0) {
    program::opaque(malloc(0));
    spin(200);
  }
}
