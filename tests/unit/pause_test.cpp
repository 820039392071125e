// needs: blocked_call ended_write endless_loop parked_context restless state_keeper
// libmock-utracefs-agent

#include "probes/ptrace/pause.h"

#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <numeric>

#include "probes/ptrace/frame_scan.h"
#include "probes/ptrace/tracer_thread.h"
#include "probes/ptrace/used_memory.h"
#include "tests/unit/ptrace_subject.h"

namespace utracefs::probes {
namespace {

using PausedWork = std::function<Result<void>(PausedProcess&)>;

Result<void> move_nothing(PausedProcess& process) {
  return process.move_threads([](RemoteAddress address) { return address; });
}

PausedWork moving(RemoteAddress from, RemoteAddress to) {
  return [=](PausedProcess& process) {
    return process.move_threads(
        [=](RemoteAddress address) { return address == from ? to : address; });
  };
}

/// Retries, as the engine does.
Result<void> pause_subject(const Subject& subject, const PausedWork& work = move_nothing) {
  const pid_t holder =
      has_exited(subject.pid()) ? list_threads(subject.pid()).at(1) : subject.pid();
  const auto memory = RemoteMemory::open(holder);
  UTRACEFS_TRY(memory);
  for (Patience patience(std::chrono::seconds(30));;) {
    Result<void> result = with_process_paused(subject.pid(), *memory, work);
    if (result || result.error().cause != Cause::kTryAgain || !patience.wait()) return result;
  }
}

void expect_pause_refused(const Subject& subject, const std::string& reason) {
  const Result<void> result = with_process_paused(subject.pid(), subject.memory(), move_nothing);
  ASSERT_FALSE(result);
  EXPECT_EQ(result.error().code, EBUSY);
  EXPECT_EQ(result.error().cause, Cause::kTryAgain);
  EXPECT_THAT(result.error().message, testing::HasSubstr(reason));
}

TEST(Pause, MovesThreadsAndSignalFrames) {
  for (const char* kind : {"threads", "handler", "alternate"}) {
    SCOPED_TRACE(kind);
    Subject subject("endless_loop", kind);
    const RemoteAddress loop = subject.read_address();
    const RemoteAddress way_out = subject.read_address();
    ASSERT_EQ(subject.read_line(), "ready");
    ASSERT_TRUE(succeeds(pause_subject(subject, moving(loop, way_out))));
    if (kind != std::string("threads")) subject.send_line();
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Pause, MovesAContextThatIsParkedAnywhere) {
  for (const char* kind : {"swapped", "deep", "copied", "large"}) {
    SCOPED_TRACE(kind);
    Subject subject("parked_context", kind);
    const RemoteAddress loop = subject.read_address();
    const RemoteAddress way_out = subject.read_address();
    ASSERT_EQ(subject.read_line(), "ready");
    ASSERT_TRUE(succeeds(pause_subject(subject, moving(loop, way_out))));
    subject.send_line();
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Pause, MovesAContextThatIsParkedWhileALargeProcessIsSearched) {
  Subject subject("parked_context", "late");
  const RemoteAddress loop = subject.read_address();
  const RemoteAddress way_out = subject.read_address();
  ASSERT_EQ(subject.read_line(), "ready");
  std::atomic<bool> is_parked = false;
  std::thread driver;
  const auto move = [&](RemoteAddress address) {
    // The search has come to the large block, and lingers at each context in it.
    if (address.value == 1 && !driver.joinable()) {
      subject.send_line();
      driver = std::thread([&] { is_parked = subject.read_line() == "ready"; });
    }
    for (Patience patience(std::chrono::milliseconds(100));
         address.value == 1 && !is_parked && patience.wait();) {
    }
    return address == loop ? way_out : address;
  };
  ASSERT_TRUE(succeeds(pause_subject(subject, [&](PausedProcess& process) {
    Result<void> moved = process.move_threads(move);
    EXPECT_TRUE(is_parked) << "the process did not run during the search";
    return moved;
  })));
  driver.join();
  subject.send_line();
  EXPECT_EQ(subject.end(), 0);
}

TEST(UsedMemory, PastItsLimitIsRefusedForGood) {
  MapEntry vast;
  vast.range = {{1 << 20}, {(1 << 21) + UsedMemory::kMostAddressSpace}};
  vast.readable = vast.writable = true;
  const auto used = UsedMemory::of(::getpid(), {vast}, *RemoteMemory::open(::getpid()));
  ASSERT_FALSE(used);
  EXPECT_EQ(used.error().cause, Cause::kUnsafeSite);
  EXPECT_THAT(used.error().message, testing::HasSubstr("1024 GiB of address space"));
}

TEST(FrameScan, ReadsAStackOfLookalikesInBlocks) {
  const auto reads = [] { return numeric_field(read_task_file(::getpid(), "io"), "syscr"); };
  if (reads() == 0) GTEST_SKIP() << "no /proc/PID/io";
  const std::vector<std::uint64_t> stack(1 << 17, SignalContext::kMark);
  const RemoteAddress begin{reinterpret_cast<std::uint64_t>(stack.data())};
  const RemoteMemory memory = *RemoteMemory::open(::getpid());
  FrameScan scan(memory, [](RemoteAddress ip) { return ip.value == 1; });

  const std::uint64_t before = reads();
  ASSERT_TRUE(succeeds(scan.search({begin, begin + stack.size() * sizeof stack[0]})));
  EXPECT_LT(reads() - before, 500U);
  EXPECT_TRUE(scan.slots().empty());
}

TEST(Pause, HoldsThreadsThatComeAndGoAndAChildInTheSameMemory) {
  for (const char* kind : {"threads", "sharer"}) {
    SCOPED_TRACE(kind);
    Subject subject("restless", kind);
    const RemoteAddress progress = subject.read_address();
    const RemoteMemory memory = *RemoteMemory::open(subject.pid());
    for (int round = 0; round < 100; ++round) {
      ASSERT_TRUE(succeeds(pause_subject(subject, [&](PausedProcess& process) -> Result<void> {
        UTRACEFS_TRY(move_nothing(process));
        const long before = *memory.load<long>(progress);
        std::this_thread::sleep_for(std::chrono::microseconds(500));
        EXPECT_EQ(*memory.load<long>(progress), before);
        return {};
      })));
    }
    EXPECT_EQ(subject.end(SIGTERM), 0);
  }
}

TEST(Pause, IsNotNoticedByABlockedCall) {
  for (const char* kind :
       {"read", "socket_read", "epoll", "sigtimedwait", "nanosleep", "sandboxed_nanosleep"}) {
    SCOPED_TRACE(kind);
    Subject subject("blocked_call", kind);
    subject.wait_until_blocked();
    for (int round = 0; round < 10; ++round) ASSERT_TRUE(succeeds(pause_subject(subject)));
    subject.wait_for_state('S');
    subject.send_line();
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Pause, LetsATimeoutEndThoughPausesComeMoreOften) {
  if (read_task_file(::getpid(), "sched").empty()) GTEST_SKIP() << "no /proc/PID/sched";
  for (const char* kind : {"epoll_timeout", "sigtimedwait_timeout"}) {
    SCOPED_TRACE(kind);
    Subject subject("blocked_call", kind);
    subject.wait_until_blocked();
    const RemoteMemory memory = subject.memory();
    for (int pauses = 0; !has_exited(subject.pid()); ++pauses) {
      ASSERT_LT(pauses, 200);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      static_cast<void>(with_process_paused(subject.pid(), memory, move_nothing));
    }
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Pause, RefusesToCutABlockedTransferShortWithoutTheAgent) {
  for (const char* kind :
       {"pipe_write", "pipe_writev", "socket_sendmsg", "socket_sendfile", "socket_waitall"}) {
    SCOPED_TRACE(kind);
    Subject subject("blocked_call", kind);
    subject.wait_until_blocked();
    expect_pause_refused(subject, "transfer");
    subject.send_line();
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Pause, HasABlockedTransferFinishedInTheAgent) {
  for (const char* kind :
       {"pipe_write", "pipe_writev", "socket_sendmsg", "socket_sendfile", "socket_waitall"}) {
    SCOPED_TRACE(kind);
    Subject subject("blocked_call", kind);
    subject.wait_until_blocked();
    ASSERT_TRUE(succeeds(inject_mock(subject)));
    for (int round = 0; round < 5; ++round) {
      subject.wait_for_state('S');
      ASSERT_TRUE(succeeds(pause_subject(subject)));
    }
    subject.send_line();
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Pause, LeavesABlockedWriteToEndAsItWouldHave) {
  for (const char* kind : {"signal", "cancel"}) {
    SCOPED_TRACE(kind);
    Subject subject("ended_write", kind);
    subject.wait_until_blocked();
    ASSERT_TRUE(succeeds(inject_mock(subject)));
    for (int round = 0; round < 2; ++round) {
      subject.wait_until_all_sleep();
      ASSERT_TRUE(succeeds(pause_subject(subject)));
    }
    subject.wait_until_all_sleep();
    subject.send_line();
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Pause, RaisesNoSigpipeIfThePeerOfABlockedWriteLeavesMeanwhile) {
  Subject subject("ended_write", "close");
  subject.wait_until_blocked();
  ASSERT_TRUE(succeeds(inject_mock(subject)));
  subject.wait_until_all_sleep();
  const UniqueFd process(static_cast<int>(::syscall(SYS_pidfd_open, subject.pid(), 0)));
  const UniqueFd peer(static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), 100, 0)));
  ASSERT_TRUE(succeeds(pause_subject(subject, [&](PausedProcess&) {
    return ::shutdown(peer.get(), SHUT_RD) == 0 ? Result<void>() : os_error("shutdown");
  })));
  subject.send_line();
  EXPECT_EQ(subject.end(), 0);
}

TEST(CodeWriter, WritesCodeByEachWayUnnoticed) {
  for (const CodeAccess access : {CodeAccess::kTracer, CodeAccess::kPoke}) {
    Subject subject("blocked_call", "epoll");
    subject.wait_until_blocked();
    const RemoteMemory memory = subject.memory();
    // The padding at the end of the last page of the program's code.
    const std::vector<MapEntry> map = read_memory_map(subject.pid());
    const RemoteAddress end = std::ranges::find_if(map, &MapEntry::executable)->range.end;
    const auto before = *memory.load<std::array<std::uint8_t, 16>>(end - 16);
    auto expected = before;
    std::iota(expected.begin() + 3, expected.end(), 1);
    ASSERT_TRUE(succeeds(with_code_writer(
        subject.pid(), memory, access, RunningThreads::kMustRun, [&](const CodeWriter& writer) {
          return writer.write(end - 13, std::span(expected).last(13));
        })));
    EXPECT_EQ((*memory.load<std::array<std::uint8_t, 16>>(end - 16)), expected);
    ASSERT_TRUE(succeeds(with_code_writer(
        subject.pid(), memory, access, RunningThreads::kMayStop,
        [&](const CodeWriter& writer) { return writer.write(end - 16, before); })));
    subject.send_line();
    EXPECT_EQ(subject.end(), 0);
  }
}

TEST(Pause, FinishesATransferThatBeganUnseen) {
  Subject subject("restless", "stream");
  ASSERT_EQ(subject.read_line(), "ready");
  for (int round = 0; round < 100; ++round) ASSERT_TRUE(succeeds(pause_subject(subject)));
  EXPECT_EQ(subject.end(SIGTERM), 0);
}

TEST(Pause, GivesUpOnAVforkParentAndLeavesItUntraced) {
  Subject subject("restless", "vfork");
  ASSERT_EQ(subject.read_line(), "ready");
  subject.wait_for_state('D');
  expect_pause_refused(subject, "vfork");
  EXPECT_EQ(subject.status("TracerPid"), "0");
  subject.send_line();
  EXPECT_EQ(subject.end(), 0);
}

TEST(Pause, LosesNoSignal) {
  constexpr int kSignals = 2000;
  Subject subject("state_keeper");
  ASSERT_EQ(subject.read_line(), "ready");
  std::atomic<bool> sending = true;
  std::thread sender([&] {
    for (int sent = 0; sent < kSignals; std::this_thread::sleep_for(std::chrono::microseconds(1))) {
      sent += ::sigqueue(subject.pid(), SIGRTMIN, {}) == 0 ? 1 : 0;
    }
    sending = false;
  });
  while (sending) EXPECT_TRUE(succeeds(pause_subject(subject)));
  sender.join();
  ::kill(subject.pid(), SIGTERM);
  EXPECT_EQ(subject.read_line(), std::to_string(kSignals));
  EXPECT_EQ(subject.end(), 0);
}

TEST(Pause, LeavesAStoppedProcessStopped) {
  Subject subject("state_keeper");
  ASSERT_EQ(subject.read_line(), "ready");
  ::kill(subject.pid(), SIGSTOP);
  subject.wait_for_state('T');
  ASSERT_TRUE(succeeds(pause_subject(subject)));
  subject.wait_for_state('T');
  ::kill(subject.pid(), SIGCONT);
  EXPECT_EQ(subject.end(SIGTERM), 0);
}

TEST(Pause, WorksOnceTheFirstThreadHasExited) {
  Subject subject("restless", "orphan");
  subject.wait_for_state('Z');
  EXPECT_TRUE(succeeds(pause_subject(subject)));
  EXPECT_EQ(subject.end(SIGTERM), 0);
}

TEST(Pause, NeverDeadlocksWithExec) {
  Subject subject("restless", "exec");
  ASSERT_EQ(subject.read_line(), "ready");
  for (int round = 0; round < 300; ++round) static_cast<void>(pause_subject(subject));
  EXPECT_EQ(subject.end(SIGTERM), 0);
}

TEST(Pause, NamesADebugger) {
  Subject subject("blocked_call", "read");
  subject.wait_until_blocked();
  EXPECT_TRUE(succeeds(on_tracer_thread(subject.pid(), [&]() -> Result<void> {
    UTRACEFS_TRY(Tracee::seize(subject.pid()));
    expect_pause_refused(subject, "a debugger is attached");
    return {};
  })));
  subject.send_line();
  EXPECT_EQ(subject.end(), 0);
}

TEST(Pause, KeepsItsTracerThreadUnlessThatHasATraceeLeft) {
  Subject subject("blocked_call", "read");
  subject.wait_until_blocked();
  const auto tracer_of = [&](bool seizes) {
    pid_t tracer = 0;
    EXPECT_TRUE(succeeds(on_tracer_thread(subject.pid(), [&]() -> Result<void> {
      tracer = ::gettid();
      if (seizes) UTRACEFS_TRY(Tracee::seize(subject.pid()));  // it runs, so it cannot be detached
      return {};
    })));
    return tracer;
  };
  const pid_t first = tracer_of(false);
  EXPECT_EQ(tracer_of(true), first);
  EXPECT_EQ(numeric_field(read_task_file(subject.pid(), "status"), "TracerPid"), 0U);
  EXPECT_NE(tracer_of(false), first);
  subject.send_line();
  EXPECT_EQ(subject.end(), 0);
}

TEST(Pause, LeavesTheProcessRunningIfTheCallerIsKilled) {
  Subject subject("state_keeper");
  ASSERT_EQ(subject.read_line(), "ready");
  for (int round = 0; round < 50; ++round) {
    kill_amid(std::chrono::microseconds(1000 + 37 * round),
              [&] { static_cast<void>(pause_subject(subject)); });
  }
  EXPECT_EQ(subject.end(SIGTERM), 0);
}

}  // namespace
}  // namespace utracefs::probes
