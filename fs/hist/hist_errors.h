#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "probes/base/result.h"

namespace utracefs::fs {

/// Makes the errors of one `hist` command. Where Linux logs nothing, an Error has no message.
class HistErrors {
 public:
  /// `parameters` is what follows `hist:`.
  explicit HistErrors(std::string_view parameters) : command_("hist:" + std::string(parameters)) {}

  /// As on Linux, the caret goes under the first place where `word` appears, meant or not.
  Error at(std::string_view word, std::string message, int code = EINVAL) const {
    const std::size_t column = command_.find(word);
    return {code, std::move(message), Cause::kOther,
            column == std::string::npos ? 0 : static_cast<int>(column)};
  }

  /// Keeps an error that led to another, to be logged before it if the command fails.
  void note(Error error) { notes_.push_back(std::move(error)); }

  const std::string& command() const { return command_; }
  const std::vector<Error>& notes() const { return notes_; }

 private:
  std::string command_;
  std::vector<Error> notes_;
};

}  // namespace utracefs::fs
