// Patching without a pause rests on this: a thread that runs through a write to its code, made
// through /proc/PID/mem and inside one cache line, sees all of it or none of it. No processor's
// manual promises it; see LiveWrite.
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "probes/base/remote_memory.h"
#include "probes/code/planner.h"

namespace utracefs::probes {
namespace {

void pin_to_cpu(pid_t thread, int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  ASSERT_EQ(::sched_setaffinity(thread, sizeof set, &set), 0);
}

/// A child that calls one function for ever. Patched or not, it works; half patched, it traps.
class RunningCode {
 public:
  /// The function starts `offset` bytes into a line, with an instruction of `size` bytes.
  RunningCode(std::size_t offset, std::size_t size, int cpu) : site_(kLine + offset) {
    constexpr std::array<std::uint8_t, 3> kReturnZero = {0x31, 0xc0, 0xc3};
    constexpr std::array<std::uint8_t, 6> kReturnOne = {0xb8, 1, 0, 0, 0, 0xc3};
    constexpr std::uint8_t kDistance = 0x40;
    std::memset(code_, 0xcc, kPage);
    std::ranges::copy(kReturnZero, code_ + site_ + size);
    std::ranges::copy(kReturnOne, code_ + site_ + size + kDistance);

    // The write is 8 bytes wide, and moved back where it would leave the line.
    word_ = kLine + std::min(offset, std::max(offset + size, kLine) - 8);
    const bool is_short = size == PatchPlan::kShortJumpSize;
    const std::array<std::uint8_t, 5> jump = {is_short ? std::uint8_t{0xeb} : std::uint8_t{0xe9},
                                              kDistance};
    std::memcpy(code_ + site_, jump.data(), size);
    std::memcpy(&forms_[1], code_ + word_, 8);
    std::memset(code_ + site_, 0x20, size);
    code_[site_] = is_short ? 0xb0 : 0xb8;  // mov $0x20..., %al or %eax
    std::memcpy(&forms_[0], code_ + word_, 8);
    ::mprotect(code_, kPage, PROT_READ | PROT_EXEC);

    child_ = ::fork();
    if (child_ == 0) call_for_ever();
    pin_to_cpu(child_, cpu);
  }
  RunningCode(const RunningCode&) = delete;
  RunningCode& operator=(const RunningCode&) = delete;
  ~RunningCode() {
    if (child_ > 0) {
      ::kill(child_, SIGKILL);
      ::waitpid(child_, nullptr, 0);
    }
    ::munmap(code_, kPage);
    ::munmap(changes_, kPage);
  }

  /// Puts the patch in and takes it out, until the child has seen that happen many times.
  bool survives_patching() const {
    constexpr int kChangesSeen = 500;
    const auto memory = RemoteMemory::open(child_);
    const RemoteAddress word{reinterpret_cast<std::uint64_t>(code_ + word_)};
    for (unsigned writes = 0; *changes_ < kChangesSeen; ++writes) {
      if (!memory || !memory->store(word, forms_[writes % 2])) return false;
    }
    return ::waitpid(child_, nullptr, WNOHANG) == 0;
  }

 private:
  static constexpr std::size_t kPage = 4096;
  static constexpr std::size_t kLine = PatchPlan::kCacheLine;

  static void* map_page(int sharing) {
    return ::mmap(nullptr, kPage, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  }

  [[noreturn]] void call_for_ever() const {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    const auto function = reinterpret_cast<int (*)()>(code_ + site_);
    for (int last = 0;;) {
      if (const int result = function(); result != last) {
        last = result;
        ++*changes_;
      }
    }
  }

  std::uint8_t* code_ = static_cast<std::uint8_t*>(map_page(MAP_PRIVATE));
  std::atomic<int>* changes_ = new (map_page(MAP_SHARED)) std::atomic<int>;
  std::size_t site_;
  std::size_t word_ = 0;
  std::array<std::uint64_t, 2> forms_{};
  pid_t child_ = 0;
};

TEST(LivePatchTest, AWriteInsideACacheLineNeverTears) {
  if (live_write_here() == LiveWrite::kTears) {
    GTEST_SKIP() << "it does tear on this processor, where running code is never written to";
  }
  cpu_set_t allowed;
  ASSERT_EQ(::sched_getaffinity(0, sizeof allowed, &allowed), 0);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  if (cpus.size() < 2) GTEST_SKIP() << "a write can tear only if another processor runs the code";

  pin_to_cpu(0, cpus.front());
  for (const std::size_t size : {PatchPlan::kShortJumpSize, PatchPlan::kJumpSize}) {
    for (std::size_t offset = 0; offset + size <= PatchPlan::kCacheLine; ++offset) {
      EXPECT_TRUE(RunningCode(offset, size, cpus.back()).survives_patching())
          << size << " bytes at " << offset;
    }
  }
  ::sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace
}  // namespace utracefs::probes
