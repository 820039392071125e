#pragma once

#include <functional>
#include <span>
#include <vector>

#include "probes/engine/process/process.h"
#include "probes/engine/write/code_editor.h"
#include "probes/ptrace/pause.h"

namespace utracefs::probes {

/// Writes a batch of patches into code that threads may be running, so that none sees a part of
/// one.
///
/// A batch takes at most one pause. A patch that needs none by its shape joins it all the same
/// where the kernel's write may tear. If there can be no pause, such a patch waits for the process
/// to idle.
class LiveWriter {
 public:
  struct Edit {
    std::uint32_t number;
    Patch patch;
    bool needs_pause;
  };
  /// Runs in the pause, before any write, if some edit needs the pause.
  using Prepare = std::function<Result<void>(PausedProcess&)>;
  /// Called once for each edit.
  using Report = std::function<void(std::uint32_t, const Result<void>&)>;

  struct Rules {
    bool allow_pause;
    LiveWrite live_write;
  };

  LiveWriter(const Process& process, CodeEditor& editor, Rules rules, Report report)
      : rules_(rules), process_(process), editor_(editor), report_(std::move(report)) {}

  std::uint64_t pauses() const { return pauses_; }

  void write(std::vector<Edit> edits, const Prepare& prepare = nullptr);

 private:
  using Edits = std::span<const Edit>;

  Result<void> write_paused(Edits edits, const Prepare& prepare);
  void write_unpaused(Edits edits, const Error& obstacle);
  /// Takes what it has written off the front of `left`.
  Result<void> write_while_idle(Edits& left);
  void write_running(Edits edits);
  Result<void> write_together(Edits edits);
  void report(Edits edits, const Result<void>& result) const;

  Rules rules_;
  std::uint64_t pauses_ = 0;
  const Process& process_;
  CodeEditor& editor_;
  Report report_;
};

}  // namespace utracefs::probes
