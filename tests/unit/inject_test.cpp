// needs: blocked_call restless state_keeper libmock-utracefs-agent

#include "probes/ptrace/inject.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <filesystem>

#include "probes/ptrace/refusal.h"
#include "tests/unit/ptrace_subject.h"

namespace utracefs::probes {
namespace {

constexpr const char* kMockAgent = UTRACEFS_TEST_PROGRAMS "/libmock-utracefs-agent.so";
constexpr std::array kBlockedCalls{"read",           "socket_read",        "epoll",
                                   "sigtimedwait",   "nanosleep",          "pipe_write",
                                   "pipe_writev",    "socket_sendmsg",     "socket_sendfile",
                                   "socket_waitall", "sandboxed_nanosleep"};

std::string receive_text(const UniqueFd& socket) {
  std::string text(64, '\0');
  text.resize(std::max<ssize_t>(::recv(socket.get(), text.data(), text.size(), 0), 0));
  return text;
}

Result<void> inject_mock(const Subject& subject, const std::string& agent = kMockAgent) {
  UniqueFd socket;
  UTRACEFS_TRY(inject_agent(subject.pid(), agent, "hello", [&](UniqueFd end) -> Result<void> {
    socket = std::move(end);
    return {};
  }));
  if (receive_text(socket) != "hello") return Error{EPROTO, "the agent did not run"};
  return {};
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
  for (const char* kind : kBlockedCalls) {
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
  for (const char* kind : kBlockedCalls) {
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
