#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "fs/tree/text_file.h"

namespace utracefs::fs {

/// The longest line of a command file, without its newline.
inline constexpr std::size_t kMaxCommandLength = 4094;

/// Runs one command, which lasts until `done` is called.
using CommandRunner = std::function<void(std::string_view command, Done done)>;

/// Runs each line of `text` that is not blank, less its `#` comment, until one fails.
void run_commands(std::string text, CommandRunner run, Done done);

/// An open file that takes lines of commands.
///
/// A write's last line needs no newline. But a write that has the size of a block, and so was
/// probably cut from a longer text, has its unfinished line kept for the next write or the close.
class CommandHandle : public TextHandle {
 public:
  using TextHandle::TextHandle;

  void write(std::string_view bytes, pid_t writer, Written written) override;
  bool needs_flush() const override { return true; }
  void flush(Done done) override;

 protected:
  /// What runs the commands of one write.
  virtual CommandRunner runner(pid_t writer) = 0;

 private:
  /// If a later piece of a long write fails, the writer sees a short write and sends that piece
  /// again. It must get the error then, and not run the piece from the middle of a line.
  struct FailedBlock {
    std::string start;
    Error error;
  };

  std::string unfinished_;
  bool expects_more_ = false;
  std::optional<FailedBlock> failed_block_;
  pid_t writer_ = 0;
};

/// A file that takes lines of commands, whoever writes them.
class CommandFile : public TextFile {
 protected:
  virtual void run(std::string_view command, Done done) = 0;
  std::unique_ptr<Handle> make_handle() override;

 private:
  class Open;
};

}  // namespace utracefs::fs
