#include <fmt/core.h>
#include <unistd.h>
#include <wordexp.h>

#include <csignal>

#include "daemon/commands/commands.h"
#include "daemon/mount_point.h"
#include "daemon/progress.h"
#include "daemon/report.h"
#include "daemon/session/temporary_mount.h"
#include "daemon/system/held_signals.h"

namespace utracefs::cli {
namespace {

using namespace std::chrono_literals;

/// A plain command is run directly, so that the target is the program and not a shell.
Words words_of(const std::string& command_line) {
  Words words;
  wordexp_t expanded{};
  if (::wordexp(command_line.c_str(), &expanded, WRDE_NOCMD) == 0) {
    words.assign(expanded.we_wordv, expanded.we_wordv + expanded.we_wordc);
    ::wordfree(&expanded);
  }
  const bool plain =
      !words.empty() && words[0].find('=') == std::string::npos && words[0] != "exec";
  return plain ? words : Words{"/bin/sh", "-c", command_line};
}

/// Runs the program out of reach of the terminal's input and signals, which are the shell's.
int run_aside(const std::string& directory, const Words& program) {
  ::setsid();
  end_with_parent();
  redirect_to_null({STDIN_FILENO});
  return run(directory, program);
}

/// Returns an exit status, which is 0 if the shell should start.
int await_target(const std::string& directory, Child& target, const HeldSignals& signals) {
  {
    const Progress progress("starting the program, and analysing its code");
    while (!target.has_ended()) {
      if (is_traced(directory, target.pid())) return 0;
      const int signal = signals.next(2ms);
      if (signal != 0 && signal != SIGCHLD) return status_for_signal(signal);
    }
  }
  // A program that has put itself in the background is still traced.
  const int status = target.wait();
  if (status != 0 && status < kSetUpFailed) {
    report(fmt::format("the program ended at once, with status {}", status));
    return kSetUpFailed;
  }
  return status;
}

void end_target(Child& target, const HeldSignals& signals) {
  target.signal_group(SIGTERM);
  target.signal_group(SIGCONT);
  if (!signals.await_end(target)) target.signal_group(SIGKILL);
  target.wait();
}

int visit_mount(const std::string& directory, const Words& program, const HeldSignals& signals) {
  auto visitor = Child::start([&] {
    signals.release();
    return enter(directory, program);
  });
  if (!visitor) return fail(visitor.error(), kSetUpFailed);
  while (!visitor->has_ended()) {
    if (const int signal = signals.next_from_process(); signal != 0) visitor->signal(signal);
  }
  return visitor->wait();
}

}  // namespace

int shell_on_program(const std::string& command_line, const Words& program, bool kernel) {
  const HeldSignals signals;
  const TemporaryMount mount(kernel);
  if (!mount) return kSetUpFailed;
  auto target = Child::start([&] {
    signals.release();
    return run_aside(mount.directory(), words_of(command_line));
  });
  if (!target) return fail(target.error(), kSetUpFailed);

  int status = await_target(mount.directory(), *target, signals);
  if (status == 0) status = visit_mount(mount.directory(), program, signals);
  end_target(*target, signals);
  return status;
}

int shell_on_process(pid_t pid, const Words& program, bool kernel) {
  const HeldSignals signals;
  const TemporaryMount mount(kernel);
  if (!mount || attach(mount.directory(), pid, Reach::kProcess) != 0) return kSetUpFailed;
  return visit_mount(mount.directory(), program, signals);
}

}  // namespace utracefs::cli
