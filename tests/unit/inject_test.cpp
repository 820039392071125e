// needs: blocked_call dweller own_malloc restless state_keeper libmock-utracefs-agent

#include "probes/ptrace/inject.h"

#include <gmock/gmock.h>
#include <linux/rseq.h>

#include <filesystem>

#include "probes/libc/runtime.h"
#include "probes/ptrace/held_threads.h"
#include "probes/ptrace/refusal.h"
#include "probes/ptrace/safe_moment.h"
#include "probes/ptrace/thread_features.h"
#include "probes/ptrace/tracer_thread.h"
#include "tests/unit/ptrace_subject.h"

namespace utracefs::probes {
namespace {

std::vector<const char*> blocked_calls() {
  std::vector kinds{
      "read",       "socket_read", "epoll",          "sigtimedwait",    "nanosleep",
      "pipe_write", "pipe_writev", "socket_sendmsg", "socket_sendfile", "socket_waitall"};
  // Reading its filter takes root.
  if (::geteuid() == 0 && is_in_first_user_namespace()) kinds.push_back("sandboxed_nanosleep");
  return kinds;
}

/// Of a thread that `held` then keeps stopped.
Result<ThreadState> stop_thread(HeldThreads& held, pid_t tid) {
  for (Patience patience(std::chrono::seconds(30)); patience.wait();) {
    const auto thread = held.stop(tid);
    if (thread && (*thread)->tracee.stopped()) break;
  }
  return ThreadState::read(tid);
}

/// What SafeMoment says of the subject's first thread; empty if that is safe.
std::string obstacle_in(const Subject& subject) {
  const RemoteMemory memory = subject.memory();
  const Result<void> result = on_tracer_thread(subject.pid(), [&]() -> Result<void> {
    HeldThreads held(subject.pid(), memory);
    const auto state = stop_thread(held, subject.pid());
    UTRACEFS_TRY(state);
    return SafeMoment(memory).check(subject.pid(), read_memory_map(subject.pid()), *state);
  });
  return result ? "" : result.error().message;
}

/// Kills an injector while the thread is in the agent, which then returns.
void abandon_injection(const Subject& subject) {
  const pid_t injector = ::fork();
  if (injector == 0) {
    static_cast<void>(inject_agent(subject.pid(), kMockAgent, "wait", [](UniqueFd end) {
      std::thread([socket = std::move(end)] {
        if (receive_text(socket) == "wait") ::raise(SIGKILL);
      }).detach();
      return Result<void>();
    }));
    ::_exit(0);
  }
  int status = 0;
  ::waitpid(injector, &status, 0);
  ASSERT_EQ(status, SIGKILL);
}

std::pair<std::size_t, std::ptrdiff_t> mappings_and_descriptors(const Subject& subject) {
  const std::filesystem::directory_iterator descriptors(task_path(subject.pid(), "fd"));
  return {read_memory_map(subject.pid()).size(), std::distance(descriptors, {})};
}

TEST(Inject, KeepsAllOfAThreadsStateAndLeavesNothingBehind) {
  Subject subject("state_keeper");
  ASSERT_EQ(subject.read_line(), "ready");
  ASSERT_TRUE(succeeds(inject_mock(subject)));
  const auto before = mappings_and_descriptors(subject);
  for (int round = 0; round < 8; ++round) {
    ::sigqueue(subject.pid(), SIGRTMIN, {});
    ASSERT_TRUE(succeeds(inject_mock(subject)));
    EXPECT_EQ(subject.status("TracerPid"), "0");
  }
  EXPECT_EQ(mappings_and_descriptors(subject), before);
  ::kill(subject.pid(), SIGTERM);
  EXPECT_EQ(subject.read_line(), "8");
  EXPECT_EQ(subject.end(), 0);
}

TEST(Inject, IsNotNoticedByABlockedCall) {
  for (const char* kind : blocked_calls()) {
    SCOPED_TRACE(kind);
    Subject subject("blocked_call", kind);
    subject.wait_until_blocked();
    for (int round = 0; round < 2; ++round) ASSERT_TRUE(succeeds(inject_mock(subject)));
    subject.wait_for_state('S');
    subject.send_line();
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Inject, TheThreadRestoresItselfIfTheInjectorDies) {
  Subject subject("state_keeper");
  ASSERT_EQ(subject.read_line(), "ready");
  ASSERT_TRUE(succeeds(inject_mock(subject)));
  const auto before = mappings_and_descriptors(subject);
  for (int round = 0; round < 4; ++round) abandon_injection(subject);
  ASSERT_TRUE(succeeds(inject_mock(subject)));
  EXPECT_EQ(mappings_and_descriptors(subject), before);
  EXPECT_EQ(subject.end(SIGTERM), 0);
}

TEST(Inject, ABlockedCallGoesOnIfTheInjectorDies) {
  for (const char* kind : blocked_calls()) {
    SCOPED_TRACE(kind);
    Subject subject("blocked_call", kind);
    subject.wait_until_blocked();
    const std::string mask = subject.status("SigBlk");
    abandon_injection(subject);
    for (Patience patience(std::chrono::seconds(60)); subject.status("SigBlk") != mask;) {
      ASSERT_TRUE(patience.wait());
    }
    subject.wait_for_state('S');
    subject.send_line();
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Inject, SurvivesTheInjectorsDeathAtAnyPoint) {
  for (int round = 0; round < 60; ++round) {
    Subject subject("state_keeper");
    ASSERT_EQ(subject.read_line(), "ready");
    kill_amid(std::chrono::microseconds(500 + 97 * round),
              [&] { static_cast<void>(inject_mock(subject)); });
    ASSERT_EQ(subject.end(SIGTERM), 0);
  }
}

TEST(Inject, WorksAmidThreadsAndTransfers) {
  for (const char* kind : {"orphan", "stream"}) {
    SCOPED_TRACE(kind);
    Subject subject("restless", kind);
    ASSERT_EQ(subject.read_line(), "ready");
    for (int round = 0; round < 5; ++round) ASSERT_TRUE(succeeds(inject_mock(subject)));
    EXPECT_EQ(subject.end(SIGTERM), 0);
  }
}

TEST(Inject, GivesNoForkedChildHalfOfItsDlopen) {
  for (int round = 0; round < 20; ++round) {
    Subject subject("restless", "forks");
    ASSERT_EQ(subject.read_line(), "ready");
    ASSERT_TRUE(succeeds(inject_mock(subject)));
    ASSERT_EQ(subject.end(SIGTERM), 0);
  }
}

TEST(Inject, WorksInCallbacksHandlersAndCoroutines) {
  for (const char* kind : {"qsort", "once", "alternate", "coroutine", "no_tsc"}) {
    SCOPED_TRACE(kind);
    Subject subject("dweller", kind);
    subject.wait_until_blocked();
    ASSERT_TRUE(succeeds(inject_mock(subject)));
    subject.send_line("quit");
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Inject, WaitsUntilABusyProgramHasLeftItsOwnMalloc) {
  for (int round = 0; round < 5; ++round) {
    Subject subject("own_malloc");
    ASSERT_EQ(subject.read_line(), "ready");
    ASSERT_TRUE(succeeds(inject_mock(subject)));
    ASSERT_EQ(subject.end(SIGTERM), 0);
  }
}

TEST(Inject, LeavesTheThreadFreeToReleaseALockThatAConstructorNeeds) {
  Subject subject("dweller", "locked");
  subject.wait_until_blocked();
  const auto stops = [&] { return std::stoul(subject.status("voluntary_ctxt_switches")); };
  std::thread releaser([&, before = stops()] {
    for (Patience patience(std::chrono::seconds(5)); stops() < before + 100 && patience.wait();) {
    }
    subject.send_line("unlock");
  });
  EXPECT_TRUE(succeeds(inject_mock(subject)));
  releaser.join();
}

TEST(Inject, BorrowsNoThreadThatGlibcDidNotMake) {
  for (const auto& [kind, is_known] : {std::pair("bare_clone", false), std::pair("locked", true)}) {
    Subject subject("dweller", kind);
    subject.wait_until_blocked();
    const RemoteMemory memory = subject.memory();
    const pid_t tid = list_threads(subject.pid()).at(1);
    EXPECT_TRUE(
        succeeds(on_tracer_thread(subject.pid(), [&, is_known = is_known]() -> Result<void> {
          HeldThreads held(subject.pid(), memory);
          subject.wait_until_all_sleep();
          const auto state = stop_thread(held, tid);
          UTRACEFS_TRY(state);
          EXPECT_EQ(is_known_to_glibc(subject.pid(), tid, state->thread_pointer(), memory),
                    is_known);
          return {};
        })));
  }
}

TEST(SafeMoment, IsNotWhereALockThatDlopenNeedsIsHeld) {
  for (const auto& [kind, obstacle] :
       {std::pair("iterate", "one of its locks"), std::pair("fork", "one of its locks"),
        std::pair("in_malloc", "inside libc"), std::pair("hidden", "has interrupted libc")}) {
    Subject subject("dweller", kind);
    subject.wait_until_blocked();
    EXPECT_THAT(obstacle_in(subject), testing::HasSubstr(obstacle)) << kind;
  }
}

TEST(RestartableSequence, IsFoundAmongThreadLocalVariables) {
  static const rseq_cs sequence{0, 0, 0x1000, 0x20, 0x2000};
  alignas(32) static thread_local std::array<const void*, 4> area;
  area = {nullptr, &sequence};
  const RemoteMemory memory = *RemoteMemory::open(::getpid());
  EXPECT_TRUE(seems_in_restartable_sequence(memory, {::pthread_self()}, {0x101f}));
  EXPECT_FALSE(seems_in_restartable_sequence(memory, {::pthread_self()}, {0x1020}));
}

TEST(Inject, ReportsWhyTheAgentDidNotLoad) {
  Subject subject("state_keeper");
  ASSERT_EQ(subject.read_line(), "ready");
  const Result<void> result = inject_mock(subject, UTRACEFS_SOURCE_DIR "/CMakeLists.txt");
  ASSERT_FALSE(result);
  EXPECT_THAT(result.error().message, testing::HasSubstr("invalid ELF header"));
  EXPECT_EQ(subject.end(SIGTERM), 0);
}

// The text stands in for Yama's setting, which is global and which many kernels lack.
TEST(PtraceRefusal, NamesYamaOnlyIfItIsOnAndNothingElseIsInTheWay) {
  const auto reason = [](uid_t owner, uid_t memory_owner, const char* yama_scope) {
    return explain_missing_right({1000, owner, memory_owner, yama_scope}).message;
  };
  EXPECT_EQ(reason(1000, 1000, "1\n"),
            "Yama forbids ptrace (kernel.yama.ptrace_scope is 1); start the program with "
            "`utracefs run`, or set that to 0");
  EXPECT_THAT(reason(1000, 1000, "0\n"), testing::HasSubstr("CAP_SYS_PTRACE"));
  EXPECT_THAT(reason(1000, 1000, ""), testing::HasSubstr("CAP_SYS_PTRACE"));
  EXPECT_THAT(reason(1001, 1001, "1\n"), testing::HasSubstr("another user (uid 1001)"));
  EXPECT_THAT(reason(1000, 0, "1\n"), testing::HasSubstr("not dumpable"));
}

}  // namespace
}  // namespace utracefs::probes
