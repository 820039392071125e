#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "daemon/session/question.h"
#include "daemon/system/held_signals.h"
#include "daemon/system/process.h"

namespace utracefs::cli {

/// Passes a question's stream through it to standard output, and notices when to stop: at the
/// subject's end, at the time limit, on a signal, or when the output is closed.
///
/// It never blocks on the output while it traces, so a pager cannot make the tracing last longer.
class Watch {
 public:
  /// All of these must outlive it. `program` is null unless the subject is our child.
  Watch(Question& question, Tracefs& files, const Subject& subject, const HeldSignals& signals,
        const Child* program);

  /// Opens the stream, and starts the clock.
  Result<void> open();
  Result<void> until_end();
  /// Passes on the rest of the stream, unless a further signal comes.
  Result<void> drain();
  Result<void> print_answer();
  /// Waits as until_end() does, without the mount.
  void await_program();

  bool has_ended() const { return has_ended_; }
  bool was_interrupted() const { return signals_taken_ != 0; }

 private:
  using Clock = std::chrono::steady_clock;

  void wait_for_work();
  void take_signals();
  void note_end();
  /// Returns whether there was anything to read.
  Result<bool> read_stream();
  Result<void> write_output();
  Result<void> pass_on_notices();

  Question& question_;
  Tracefs& files_;
  const Subject& subject_;
  const HeldSignals& signals_;
  const Child* program_;

  UniqueFd stream_;
  UniqueFd signal_queue_;
  UniqueFd process_;  ///< A pidfd.
  std::optional<Clock::time_point> deadline_;
  std::string unfinished_line_;
  std::string output_;
  int signals_taken_ = 0;
  bool has_ended_ = false;
  bool output_is_closed_ = false;
};

}  // namespace utracefs::cli
