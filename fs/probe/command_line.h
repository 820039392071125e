#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace utracefs::fs {

/// The words of a command, as `error_log` shows them: with one space between each two.
///
/// In the second word, a name in double quotes keeps its spaces.
class CommandLine {
 public:
  explicit CommandLine(std::string_view command);

  const std::string& text() const { return text_; }
  std::size_t size() const { return starts_.size(); }
  std::string_view word(std::size_t index) const;
  std::vector<std::string_view> words_from(std::size_t first) const;

  /// Where a word starts. For one that is missing, where it would.
  int column(std::size_t index) const;
  /// An error with its caret at `where`, which is part of text().
  Error error(std::string_view where, std::string_view message, int code = EINVAL) const;

 private:
  std::string text_;
  std::vector<std::size_t> starts_;
};

}  // namespace utracefs::fs
