#include "daemon/session/question.h"

#include <fmt/format.h>

#include <csignal>

#include "daemon/report.h"
#include "daemon/session/held_program.h"
#include "daemon/session/losses.h"
#include "daemon/session/temporary_mount.h"
#include "daemon/session/watch.h"
#include "daemon/system/held_signals.h"
#include "probes/base/task.h"

namespace utracefs::cli {
namespace {

int status_for(const Error& error) {
  return fail(error, error.code == kMistake ? kBadUsage : kSetUpFailed);
}

Result<void> attach_subject(Tracefs& files, const Subject& subject) {
  if (subject.reach == Reach::kProcess) UTRACEFS_TRY(files.write("utracefs/follow_children", "0"));
  const auto failures = attach_to(files.directory(), subject.pid, subject.reach);
  UTRACEFS_TRY(failures);
  for (const Error& failure : *failures) report(failure.message);
  return {};
}

/// The kernel's probes and events fire in every process, but a question is about its subject.
Result<void> keep_events_to_targets(Tracefs& files) {
  UTRACEFS_TRY(files.write("options/event-fork", "1"));
  const auto targets = files.read("utracefs/targets");
  UTRACEFS_TRY(targets);
  for (const std::string& line : split(*targets, "\n")) {
    for (const pid_t tid : probes::list_threads(static_cast<pid_t>(leading_number(line)))) {
      UTRACEFS_TRY(files.write("set_event_pid", std::to_string(tid)));
    }
  }
  return {};
}

Result<void> prepare_kernel(Tracefs& files, const Subject& subject) {
  const auto without_agent = files.read("utracefs/kernel_targets");
  UTRACEFS_TRY(without_agent);
  if (subject.needs_agent && !without_agent->empty()) {
    return Error{ENOEXEC,
                 "of the one-line commands, only `trace` takes a Go, static or musl program"};
  }
  if (subject.needs_agent) UTRACEFS_TRY(files.write("utracefs/off_cpu", "1"));
  return keep_events_to_targets(files);
}

void announce(const Subject& subject) {
  if (subject.pid == 0) return;
  const std::string limit =
      subject.duration
          ? fmt::format(" for {} s", std::chrono::duration<double>(*subject.duration).count())
          : "";
  report(fmt::format("tracing {}{}{}; Ctrl-C ends it", subject.pid,
                     subject.reach == Reach::kTree ? " and its descendants" : "", limit));
}

/// A program that ends because we tell it to has not failed.
int end_program(Child& program, const Watch& watch, const HeldSignals& signals) {
  if (program.has_ended()) return program.wait();
  if (watch.was_interrupted() && signals.await_end(program)) return program.wait();
  program.signal(SIGTERM);
  program.signal(SIGCONT);
  if (!signals.await_end(program)) program.signal(SIGKILL);
  const int status = program.wait();
  return status == status_for_signal(SIGTERM) && !watch.was_interrupted() ? 0 : status;
}

Result<void> conclude(Question& question, Tracefs& files, Watch& watch) {
  if (question.watches()) {
    UTRACEFS_TRY(watch.until_end());
    UTRACEFS_TRY(question.end(files));
    UTRACEFS_TRY(watch.drain());
  }
  UTRACEFS_TRY(watch.print_answer());
  return question.watches() ? report_losses(files) : Result<void>();
}

}  // namespace

std::string title_of(const Subject& subject) {
  if (subject.pid == 0) return fmt::to_string(fmt::join(subject.program, " "));
  const std::string name = probes::read_task_file(subject.pid, "comm");
  return fmt::format("{} ({})", name.substr(0, name.rfind('\n')), subject.pid);
}

int ask(Question& question, const Subject& subject) {
  const HeldSignals signals;
  TemporaryMount mount(subject.kernel);
  if (!mount) return kSetUpFailed;
  if (const auto hidden = mount.hide(); !hidden) return status_for(hidden.error());
  Tracefs files(mount.directory());

  std::optional<HeldProgram> program;
  if (subject.pid != 0) {
    if (const auto joined = attach_subject(files, subject); !joined) {
      return status_for(joined.error());
    }
  } else if (!subject.program.empty()) {
    auto started = HeldProgram::start(files.directory(), subject.program, signals);
    if (!started) return started.error();
    program = *std::move(started);
  }

  Watch watch(question, files, subject, signals, program ? &program->child() : nullptr);
  Result<void> result = subject.kernel ? prepare_kernel(files, subject) : Result<void>();
  if (result) result = question.begin(files);
  if (result) result = watch.open();
  if (result && question.watches()) {
    announce(subject);
    if (program) program->release();
  }
  if (result) result = conclude(question, files, watch);

  const int status = result ? 0 : status_for(result.error());
  if (!program) return status;
  if (program->is_held()) {
    program->cancel();
    return status;
  }
  // A failure of ours is no reason to end the program, which runs on untraced.
  if (!result && !watch.has_ended()) watch.await_program();
  const int programs_status = end_program(program->child(), watch, signals);
  return programs_status != 0 ? programs_status : status;
}

}  // namespace utracefs::cli
