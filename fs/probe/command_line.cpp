#include "fs/probe/command_line.h"

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

std::size_t word_end(std::string_view text, std::size_t from) {
  while (from < text.size() && !is_space(text[from])) ++from;
  return from;
}

/// The length of `SYMBOL`, `"NAME"` or `MODULE:"NAME"` with whatever is attached to it.
std::size_t location_length(std::string_view text) {
  const std::size_t plain = word_end(text, 0);
  const std::size_t open = text.substr(0, plain).find('"');
  if (open == std::string_view::npos || (open != 0 && text[open - 1] != ':')) return plain;
  const std::size_t close = text.find('"', open + 1);
  return close == std::string_view::npos ? plain : word_end(text, close);
}

}  // namespace

CommandLine::CommandLine(std::string_view command) {
  text_.reserve(command.size());
  for (command = trim_front(command); !command.empty(); command = trim_front(command)) {
    const std::size_t length = size() == 1 ? location_length(command) : word_end(command, 0);
    if (!text_.empty()) text_ += ' ';
    starts_.push_back(text_.size());
    text_ += command.substr(0, length);
    command.remove_prefix(length);
  }
}

std::string_view CommandLine::word(std::size_t index) const {
  if (index >= size()) return std::string_view(text_).substr(text_.size());
  return std::string_view(text_).substr(starts_[index], column(index + 1) - 1 - starts_[index]);
}

std::vector<std::string_view> CommandLine::words_from(std::size_t first) const {
  std::vector<std::string_view> words;
  for (std::size_t index = first; index < size(); ++index) words.push_back(word(index));
  return words;
}

int CommandLine::column(std::size_t index) const {
  return static_cast<int>(index < size() ? starts_[index] : text_.size() + 1);
}

Error CommandLine::error(std::string_view where, std::string_view message, int code) const {
  return {code, std::string(message), Cause::kOther, static_cast<int>(where.data() - text_.data())};
}

}  // namespace utracefs::fs
