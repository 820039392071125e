#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "fs/tree/text_file.h"

namespace utracefs::fs {

/// The longest line of a command file, without its newline.
inline constexpr std::size_t kMaxCommandLength = 4094;

/// Runs the commands of one write.
class CommandRunner {
 public:
  virtual ~CommandRunner() = default;

  virtual Job<Result<void>> run(Request& request, std::string_view command) = 0;
  /// A command has failed, or could not even be run.
  virtual void on_refused(std::string_view command) = 0;
};

/// A file that takes lines of commands. It runs each line that is not blank, less its `#` comment,
/// until one fails.
class CommandFile : public TextFile {
 public:
  Result<std::unique_ptr<Handle>> open(int flags) override;
  virtual std::unique_ptr<CommandRunner> runner(pid_t writer) = 0;
};

/// The open form of a CommandFile.
///
/// A write's last line needs no newline. But a write that has the size of a block, and so was
/// probably cut from a longer text, has its unfinished line kept for the next write or the close.
class CommandHandle : public TextHandle {
 public:
  explicit CommandHandle(CommandFile& file) : TextHandle(file), commands_(file) {}

  Job<Result<std::size_t>> write(Request& request, std::string_view bytes) override;
  bool needs_flush() const override { return true; }
  Job<Result<void>> flush(Request& request) override;

 protected:
  bool has_unfinished_line() const { return !unfinished_.empty(); }

 private:
  /// If a later piece of a long write fails, the writer sees a short write and sends that piece
  /// again. It must get the error then, and not run the piece from the middle of a line.
  struct FailedBlock {
    std::string start;
    Error error;
  };

  Job<Result<void>> run_lines(Request& request, std::string text);

  CommandFile& commands_;
  std::string unfinished_;
  bool expects_more_ = false;
  std::optional<FailedBlock> failed_block_;
  pid_t writer_ = 0;
};

}  // namespace utracefs::fs
