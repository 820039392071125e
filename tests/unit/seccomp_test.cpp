// needs: blocked_call

#include "probes/ptrace/seccomp.h"

#include <rapidcheck.h>
#include <sys/syscall.h>

#include "probes/arch/thread.h"
#include "tests/lib/program.h"
#include "tests/unit/ptrace_subject.h"

namespace utracefs::probes {
namespace {

using enum agent::FilterVerdict;

agent::FilterVerdict verdict_on(std::span<const sock_filter> filter, int number) {
  return agent::judge_filter(filter.data(), filter.size(), SystemCall::kArchitecture, number);
}

/// The wait status of a child that runs `job` and exits with its result.
template <typename Job>
int status_of_child(Job job) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(job());
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

TEST(SeccompFilter, IsJudgedForEveryArgument) {
  const sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SystemCall::kArchitecture, 0, 6),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_read, 5, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 5, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 4, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
  };
  EXPECT_EQ(verdict_on(filter, SYS_read), kAllows);
  EXPECT_EQ(verdict_on(filter, SYS_write), kMayFail);
  EXPECT_EQ(verdict_on(filter, SYS_mmap), kMayKill);
  EXPECT_EQ(verdict_on(filter, SYS_close), kMayKill);
}

TEST(SeccompFilter, ThatNeverReturnsIsTakenToKill) {
  EXPECT_TRUE(rc::check([](const std::vector<std::tuple<std::uint8_t, std::uint8_t, int>>& steps) {
    std::vector<sock_filter> filter;
    for (const auto& [code, jump, k] : steps) {
      if (BPF_CLASS(code) != BPF_RET) filter.push_back({code, jump, 0, static_cast<unsigned>(k)});
    }
    RC_ASSERT(verdict_on(filter, SYS_read) == kMayKill);
  }));
}

TEST(SeccompFilter, OfAnotherProcessIsReadUnnoticed) {
  Subject subject("blocked_call", "sandboxed_nanosleep");
  subject.wait_until_blocked();
  const auto judge = [&](int number) {
    const NamedCall calls[] = {{SYS_getpid, "getpid"}, {number, "the call"}};
    return judge_filters_of(subject.pid(), subject.memory(), calls);
  };
  if (::geteuid() != 0 || !is_in_first_user_namespace() || count_filters_of(::getpid()) != 0) {
    EXPECT_EQ(judge(SYS_read), std::nullopt);
    GTEST_SKIP() << "reading a filter takes root, with no filter of its own";
  }
  EXPECT_EQ(judge(SYS_process_vm_readv), (std::vector{kAllows, kAllows}));
  EXPECT_EQ(judge(SYS_restart_syscall), (std::vector{kAllows, kMayKill}));
  subject.wait_for_state('S');
  subject.send_line();
  EXPECT_EQ(subject.end(), 0);
}

TEST(SeccompFilter, OfOurOwnIsTriedInAChild) {
  const auto allowed_under = [](long number, unsigned verdict) {
    return status_of_child([&] {
      if (program::filter_call(number, verdict) != 0) return 2;
      return own_filters_allow_reading_memory() ? 1 : 0;
    });
  };
  EXPECT_EQ(allowed_under(SYS_reboot, SECCOMP_RET_KILL_PROCESS), W_EXITCODE(1, 0));
  EXPECT_EQ(allowed_under(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS), 0);
  EXPECT_EQ(allowed_under(SYS_process_vm_readv, SECCOMP_RET_TRAP), 0);
  EXPECT_EQ(allowed_under(SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM), 0);
}

}  // namespace
}  // namespace utracefs::probes
