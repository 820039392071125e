#include "daemon/system/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "daemon/report.h"
#include "probes/base/text.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int execute(const Words& program) {
  Words words = program;
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  ::execvp(words.front().c_str(), argv.data());
  const int code = errno;
  return fail(os_error("cannot run " + printable(words.front()), code),
              code == ENOENT ? kNoSuchProgram : kCannotExecute);
}

void reserve_standard_descriptors() {
  for (;;) {
    UniqueFd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    if (!null || null.get() > STDERR_FILENO) return;
    null.release();
  }
}

void redirect_to_null(std::initializer_list<int> descriptors) {
  const UniqueFd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!null) return;
  for (const int descriptor : descriptors) ::dup2(null.get(), descriptor);
}

void end_with_parent() { ::prctl(PR_SET_PDEATHSIG, SIGTERM); }

Result<Child> Child::start(const std::function<int()>& body) {
  // An inherited SIG_IGN would have the kernel reap the child.
  (void)std::signal(SIGCHLD, SIG_DFL);
  const pid_t pid = ::fork();
  if (pid < 0) return os_error("cannot start a process");
  if (pid == 0) std::exit(body());
  return Child(pid);
}

bool Child::has_ended() const {
  siginfo_t info{};
  return status_ || ::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid != 0;
}

void Child::signal(int signal) const {
  if (!status_) ::kill(pid_, signal);
}

void Child::signal_group(int signal) const {
  if (!status_ && ::kill(-pid_, signal) != 0) ::kill(pid_, signal);
}

int Child::wait() {
  if (!status_) {
    int raw = 0;
    TEMP_FAILURE_RETRY(::waitpid(pid_, &raw, 0));
    status_ = WIFSIGNALED(raw) ? status_for_signal(WTERMSIG(raw)) : WEXITSTATUS(raw);
  }
  return *status_;
}

}  // namespace utracefs::cli
