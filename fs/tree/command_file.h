#pragma once

#include <functional>
#include <string_view>

#include "fs/tree/text_file.h"

namespace utracefs::fs {

/// The longest line of a command file, without its newline.
inline constexpr std::size_t kMaxCommandLength = 4094;

/// Runs one command, which lasts until `done` is called.
using CommandRunner = std::function<void(std::string_view command, Done done)>;

/// Runs each line of `text` that is not blank, less its `#` comment, until one fails.
void run_commands(std::string_view text, CommandRunner run, Done done);

/// A file that takes lines of commands, as `kprobe_events` does.
class CommandFile : public TextFile {
 public:
  void write(std::string_view text, Done done) override;

 protected:
  virtual void run(std::string_view command, Done done) = 0;
};

}  // namespace utracefs::fs
