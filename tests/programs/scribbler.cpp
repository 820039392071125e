// Misuses the memory that it shares with the daemon, as a program with a wild pointer might.
//
// "scribble SEED" fills the start of each writable region with noise, and "shrink" tries to
// truncate each region; both answer how many regions they changed. "call N" calls victim(N).
// "find N" answers how often N is in the used part of that memory.

#include <sys/mman.h>

#include <cstdint>

#include "tests/lib/program.h"

PROBED long victim(long number) {
  static volatile long offset = 9;
  return number + offset;
}

namespace {

constexpr std::size_t kPageWords = 512;

struct Region {
  std::uint64_t* begin;
  std::uint64_t* end;
  bool writable;
};

template <typename Visit>
long sum_over_regions(Visit visit) {
  FILE* const maps = std::fopen("/proc/self/maps", "r");
  CHECK(maps != nullptr);
  long sum = 0;
  for (char line[512]; std::fgets(line, sizeof line, maps) != nullptr;) {
    if (std::strstr(line, "memfd:utracefs-") == nullptr) continue;
    char* rest = line;
    auto* const begin = reinterpret_cast<std::uint64_t*>(std::strtoul(rest, &rest, 16));
    auto* const end = reinterpret_cast<std::uint64_t*>(std::strtoul(rest + 1, &rest, 16));
    sum += visit(Region{begin, end, rest[2] == 'w'});
  }
  std::fclose(maps);
  return sum;
}

long scribble(Region region, std::uint64_t noise) {
  constexpr std::ptrdiff_t kWords = 1 << 17;
  for (auto* word = region.begin;
       region.writable && word < region.end && word - region.begin < kWords; ++word) {
    *word = noise = noise * 6364136223846793005 + 1442695040888963407;
  }
  return region.writable ? 1 : 0;
}

long shrink(Region region) {
  char path[64];
  std::snprintf(path, sizeof path, "/proc/self/map_files/%lx-%lx",
                reinterpret_cast<unsigned long>(region.begin),
                reinterpret_cast<unsigned long>(region.end));
  CHECK(access(path, F_OK) == 0);
  return truncate(path, 0) == 0 ? 1 : 0;
}

long find(Region region, std::uint64_t wanted) {
  long count = 0;
  for (auto* page = region.begin; page < region.end; page += kPageWords) {
    unsigned char resident = 0;
    if (mincore(page, 1, &resident) != 0 || (resident & 1) == 0) continue;
    for (std::size_t i = 0; i < kPageWords; ++i) count += page[i] == wanted ? 1 : 0;
  }
  return count;
}

}  // namespace

int main() {
  program::serve([](std::string_view word, long number) {
    if (word == "scribble") return sum_over_regions([&](Region r) { return scribble(r, number); });
    if (word == "shrink") return sum_over_regions(shrink);
    if (word == "find") return sum_over_regions([&](Region r) { return find(r, number); });
    CHECK(victim(number) == number + 9);
    return number;
  });
}
