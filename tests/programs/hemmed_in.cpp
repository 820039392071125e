// Takes all free address space within 2 GiB of its code. On "call N", calls enclosed() N times.

#include <sys/mman.h>

#include <cstdint>

#include "tests/lib/program.h"

PROBED long enclosed(long number) {
  static volatile long offset = 2;
  return number + offset;
}

namespace {

void take_free_pages(std::uintptr_t begin, std::uintptr_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (mmap(reinterpret_cast<void*>(begin), size, PROT_NONE, flags, -1, 0) != MAP_FAILED) return;
  if (size == 4096) return;
  take_free_pages(begin, size / 2);
  take_free_pages(begin + size / 2, size / 2);
}

}  // namespace

int main() {
  constexpr std::uintptr_t kReach = 1UL << 32;
  take_free_pages((reinterpret_cast<std::uintptr_t>(&enclosed) & ~4095UL) - kReach, 2 * kReach);
  program::serve([](std::string_view /*word*/, long count) {
    for (long i = 0; i < count; ++i) CHECK(enclosed(i) == i + 2);
    return count;
  });
}
