// unmapper WHERE: passes long strings to show(), while their pages are taken away in the middle of
// the fetch. WHERE is "executable" or "heap". The commands:
//   show       shows each page once
//   thread N   takes each page away by route N, while another thread shows it
//   parallel N the same, on two processors
//   signal N   the same, from a signal handler that interrupts the thread that shows it
//   sandbox    forbids membarrier
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tests/lib/program.h"

PROBED long show(const char* text) { return program::opaque(text) != nullptr ? 1 : 0; }

namespace {

constexpr std::size_t kPage = 4096;
constexpr std::size_t kPages = 128;
constexpr int kFixed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

alignas(kPage) char in_executable[kPages * kPage];
char* pages;
long route;
std::atomic<std::size_t> current;

char* page(std::size_t number) { return pages + number * kPage; }

void take_away(char* which) {
  constexpr int kInstallGuard = 102;
  switch (route) {
    case 0:
      CHECK(munmap(which, kPage) == 0);
      break;
    case 1:
      CHECK(mmap(which, kPage, PROT_NONE, kFixed, -1, 0) == which);
      break;
    case 2: {
      void* const other = mmap(nullptr, kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      CHECK(mremap(other, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, which) == which);
      break;
    }
    case 3:
      if (madvise(which, kPage, kInstallGuard) == 0) break;
      [[fallthrough]];
    default:
      CHECK(syscall(SYS_mprotect, which, kPage, PROT_NONE) == 0);
  }
}

/// With `shares_cpu`, this often wakes in the middle of the other's fetch. Without, both run.
void race_with_thread(bool shares_cpu) {
  cpu_set_t all{};
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
  if (shares_cpu) CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  std::atomic<long> rounds = 0;
  std::thread reader([&] {
    for (std::size_t now = 0; (now = current) < kPages;) rounds += show(page(now));
  });
  for (; current < kPages; ++current) {
    for (const long seen = rounds; rounds < seen + 2;) usleep(20);
    take_away(page(current));
  }
  reader.join();
  CHECK(sched_setaffinity(0, sizeof all, &all) == 0);
}

void race_with_signals() {
  const auto on_alarm = [](int /*signal*/) {
    if (current < kPages) take_away(page(current++));
  };
  CHECK(std::signal(SIGALRM, on_alarm) != SIG_ERR);
  const itimerval often{{0, 100}, {0, 100}};
  const itimerval never{};
  CHECK(setitimer(ITIMER_REAL, &often, nullptr) == 0);
  for (std::size_t now = 0; (now = current) < kPages;) show(page(now));
  CHECK(setitimer(ITIMER_REAL, &never, nullptr) == 0);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  pages = std::string_view(argv[1]) == "heap"
              ? static_cast<char*>(mmap(nullptr, kPages * kPage, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
              : in_executable;
  for (std::size_t i = 0; i < kPages; ++i) std::memset(page(i), 'x', kPage - 1);
  std::thread([] {}).join();  // libc keeps its stack, so no later one is mapped into a hole
  program::serve([](std::string_view word, long number) {
    route = number;
    current = 0;
    if (word == "thread") race_with_thread(true);
    if (word == "parallel") race_with_thread(false);
    if (word == "signal") race_with_signals();
    if (word == "sandbox") return program::filter_call(SYS_membarrier, SECCOMP_RET_KILL_PROCESS);
    for (std::size_t i = 0; word == "show" && i < kPages; ++i) show(page(i));
    return 0L;
  });
}
