#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>

namespace utracefs::fs {

/// The latest refusals, as `error_log` shows them. Belongs to the strand.
class ErrorLog {
 public:
  static constexpr std::size_t kCapacity = 8;

  /// Adds "`source`: error: `message`", the command, and a caret under its `column`.
  void add(std::string_view source, std::string_view message, std::string_view command,
           std::size_t column);
  /// Adds an error that no command caused.
  void add(std::string_view message);
  /// For a command that was refused: if it has a byte that its writer cannot see, names that.
  void name_hidden_bytes(std::string_view command);
  void clear() { entries_.clear(); }
  std::string text() const;

 private:
  void push(std::string_view source, std::string_view message, std::string_view detail);

  std::deque<std::string> entries_;
};

}  // namespace utracefs::fs
