#pragma once

#include <cstdint>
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
/// A batch usually takes one pause at most. A patch that needs none by its shape joins it all the
/// same where the kernel's write may tear, and is refused if the threads cannot be held.
class LiveWriter {
 public:
  struct Edit {
    std::uint32_t number;  ///< The caller's.
    Patch patch;
    bool needs_pause;
  };
  struct Rules {
    /// If not, no running thread is stopped. A process whose threads all sleep may still be held.
    bool allow_pause;
    LiveWrite live_write;
  };
  /// Runs in the pause, before any write, if some edit needs the pause.
  using Prepare = std::function<Result<void>(PausedProcess&)>;
  /// Called once for each edit, with its number.
  using Report = std::function<void(std::uint32_t, const Result<void>&)>;

  LiveWriter(const Process& process, CodeEditor& editor, Rules rules, Report report)
      : process_(process), editor_(editor), rules_(rules), report_(std::move(report)) {}

  void write(std::vector<Edit> edits, const Prepare& prepare = nullptr);
  std::uint64_t pauses() const { return pauses_; }

 private:
  using Edits = std::span<const Edit>;

  Result<void> write_paused(Edits edits, const Prepare& prepare = nullptr);
  Result<void> write_whole(Edits edits);
  void write_running(Edits edits);
  void report(Edits edits, const Result<void>& result) const;

  const Process& process_;
  CodeEditor& editor_;
  Rules rules_;
  Report report_;
  std::uint64_t pauses_ = 0;
};

}  // namespace utracefs::probes
