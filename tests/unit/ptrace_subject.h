#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <string>
#include <thread>

#include "probes/base/remote_memory.h"
#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/ptrace/inject.h"
#include "probes/ptrace/tracee.h"

namespace utracefs::probes {

/// One of tests/programs as a child, with pipes for its input and output.
class Subject {
 public:
  explicit Subject(const std::string& program, std::string argument = "") {
    int input[2] = {-1, -1};
    int output[2] = {-1, -1};
    EXPECT_EQ(::pipe2(input, O_CLOEXEC) | ::pipe2(output, O_CLOEXEC), 0);
    const UniqueFd childs_input(input[0]);
    const UniqueFd childs_output(output[1]);
    input_.reset(input[1]);
    output_.reset(output[0]);
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    std::string path = UTRACEFS_TEST_PROGRAMS "/" + program;
    char* const arguments[] = {path.data(), argument.data(), nullptr};
    EXPECT_EQ(::posix_spawn(&pid_, path.c_str(), &actions, nullptr, arguments, environ), 0);
    ::posix_spawn_file_actions_destroy(&actions);
  }
  ~Subject() {
    if (pid_ > 0) end(SIGKILL);
  }
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;

  pid_t pid() const { return pid_; }
  RemoteMemory memory() const { return *RemoteMemory::open(list_threads(pid_).back()); }
  std::string status(std::string_view field) const {
    return std::string(status_field(read_task_file(pid_, "status"), field));
  }

  std::string read_line() const {
    std::string line;
    for (char c = 0; ::read(output_.get(), &c, 1) == 1 && c != '\n';) line += c;
    return line;
  }
  RemoteAddress read_address() const { return {std::stoull(read_line(), nullptr, 16)}; }
  void send_line(std::string line = "") const {
    line += '\n';
    EXPECT_EQ(::write(input_.get(), line.data(), line.size()), std::ssize(line));
  }

  /// Waits for the letter that /proc gives the state of its first thread, or for its end.
  void wait_for_state(char state) const {
    Patience patience(std::chrono::seconds(60));
    while (status("State")[0] != state && !has_exited(pid_)) ASSERT_TRUE(patience.wait());
  }
  void wait_until_all_sleep() const {
    const auto sleeps = [](pid_t tid) { return state_letter(read_task_file(tid, "stat")) == 'S'; };
    Patience patience(std::chrono::seconds(60));
    while (!std::ranges::all_of(list_threads(pid_), sleeps)) ASSERT_TRUE(patience.wait());
  }
  void wait_until_blocked() const {
    ASSERT_EQ(read_line(), "ready");
    wait_for_state('S');
  }

  /// Sends `signal`, if any, and gives the wait status.
  int end(int signal = 0) {
    int status = -1;
    ::kill(pid_, signal);
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }

 private:
  pid_t pid_ = 0;
  UniqueFd input_;
  UniqueFd output_;
};

inline testing::AssertionResult succeeds(const Result<void>& result) {
  return result ? testing::AssertionSuccess()
                : testing::AssertionFailure() << result.error().message;
}

inline constexpr const char* kMockAgent = UTRACEFS_TEST_PROGRAMS "/libmock-utracefs-agent.so";

inline std::string receive_text(const UniqueFd& socket) {
  std::string text(64, '\0');
  text.resize(std::max<ssize_t>(::recv(socket.get(), text.data(), text.size(), 0), 0));
  return text;
}

inline Result<void> inject_mock(const Subject& subject, const std::string& agent = kMockAgent) {
  UniqueFd socket;
  UTRACEFS_TRY(inject_agent(subject.pid(), agent, "hello", [&](UniqueFd end) -> Result<void> {
    socket = std::move(end);
    return {};
  }));
  if (receive_text(socket) != "hello") return Error{EPROTO, "the agent did not run"};
  return {};
}

/// Runs `job` over and over in a child, and kills that after `delay`.
template <typename Job>
void kill_amid(std::chrono::microseconds delay, Job job) {
  const pid_t child = ::fork();
  if (child == 0) {
    for (;;) job();
  }
  std::this_thread::sleep_for(delay);
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

}  // namespace utracefs::probes
