#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/session/attachment.h"
#include "daemon/session/tracefs.h"
#include "daemon/words.h"

namespace utracefs::cli {

/// What is traced, and for how long.
struct Subject {
  pid_t pid = 0;  ///< A running process, or 0.
  Reach reach = Reach::kProcess;
  Words program;  ///< To be started, unless it is empty.
  std::optional<std::chrono::nanoseconds> duration;
  bool kernel = false;      ///< See fs::MountOptions.
  bool needs_agent = true;  ///< If not, the question can do with the kernel's uprobes.
};

/// The command line, or the process's name and id.
std::string title_of(const Subject& subject);

/// The code of an error that is a mistake on the command line.
inline constexpr int kMistake = EDOM;

/// What a command wants to know of its subject. Each step appends its results to `out`.
class Question {
 public:
  virtual ~Question() = default;

  /// Sets the probes. The subject has joined, and a program has not yet run.
  virtual Result<void> begin(Tracefs& files) = 0;
  /// Whether the subject has to run at all.
  virtual bool watches() const { return true; }

  /// The file whose lines are wanted as they come, or "".
  virtual std::string stream() const { return {}; }
  virtual void read(std::string_view /*line*/, std::string& /*out*/) {}
  /// Comes a few times a second while the stream is empty, and once after its last line.
  virtual void rest(std::string& /*out*/) {}
  /// Comes after each batch of lines.
  virtual Result<void> keep_up(Tracefs& /*files*/) { return {}; }

  /// Stops the recording. The rest of the stream follows.
  virtual Result<void> end(Tracefs& /*files*/) { return {}; }
  virtual Result<void> answer(Tracefs& files, std::string& out) = 0;
};

/// Mounts, brings in the subject, takes the question through its steps, and tidies up. Returns the
/// exit status.
int ask(Question& question, const Subject& subject);

}  // namespace utracefs::cli
