#include "daemon/session/held_program.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>

#include "daemon/mount_point.h"
#include "daemon/progress.h"
#include "daemon/report.h"
#include "daemon/run.h"
#include "probes/abi/hold.h"
#include "probes/base/text.h"

namespace utracefs::cli {

Result<HeldProgram, int> HeldProgram::start(const std::string& directory, const Words& program,
                                            const HeldSignals& signals) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail(os_error("socketpair"), kSetUpFailed);
  }
  UniqueFd ours(ends[0]);
  UniqueFd theirs(ends[1]);
  auto child = Child::start([&] {
    signals.release();
    ours.reset();  // a program without the agent is held before its exec, and must see this close
    ::fcntl(theirs.get(), F_SETFD, 0);
    ::setenv(agent::kHoldVariable, std::to_string(theirs.get()).c_str(), 1);
    return run(directory, program);
  });
  if (!child) return fail(child.error(), kSetUpFailed);
  theirs.reset();

  HeldProgram held(*child, std::move(ours));
  {
    const Progress progress("starting the program, and analysing its code");
    // The agent says that it waits, whether or not it could join.
    char byte = 0;
    if (::read(held.hold_.get(), &byte, 1) != 1) return held.child_.wait();
  }
  if (is_traced(directory, child->pid())) return held;
  held.cancel();
  return fail({EPERM, printable(program.front()) + " could not join the daemon, so it was not run"},
              kSetUpFailed);
}

void HeldProgram::release() {
  ::send(hold_.get(), "\n", 1, MSG_NOSIGNAL);
  hold_.reset();
}

void HeldProgram::cancel() {
  hold_.reset();
  child_.wait();
}

}  // namespace utracefs::cli
