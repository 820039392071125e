#pragma once

#include <fcntl.h>
#include <sys/syscall.h>

#include <cstdint>
#include <string_view>

#include "probes/arch/agent.h"

/// Files and text, for code that may not call the C library.
namespace utracefs::libc {

class RawFd {
 public:
  explicit RawFd(long fd = -1) : fd_(static_cast<int>(fd)) {}
  ~RawFd() {
    if (fd_ >= 0) machine::system_call(SYS_close, fd_);
  }
  RawFd(const RawFd&) = delete;
  RawFd& operator=(const RawFd&) = delete;

  /// Minus an errno, if it was made from the result of a call that failed.
  int get() const { return fd_; }
  void adopt(int fd) { fd_ = fd; }

 private:
  int fd_;
};

/// The start of a file, or nothing. It makes only calls that the loader makes too.
template <std::size_t kSize>
std::string_view read_start(const char* path, char (&buffer)[kSize]) {
  const RawFd file(machine::system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC));
  const long size = file.get() < 0 ? 0 : machine::system_call(SYS_read, file.get(), buffer, kSize);
  return {buffer, size > 0 ? static_cast<std::size_t>(size) : 0};
}

/// Removes and returns what precedes the first of the `separators`, and removes that too.
inline std::string_view take_item(std::string_view& text, std::string_view separators) {
  const std::size_t end = text.find_first_of(separators);
  const std::string_view item(text.data(), end == text.npos ? text.size() : end);
  text.remove_prefix(end == text.npos ? text.size() : end + 1);
  return item;
}

inline std::string_view file_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

/// The number that follows `label` and any blanks, or 0.
inline std::uint64_t number_after(std::string_view text, std::string_view label) {
  std::size_t at = text.find(label);
  if (at == text.npos) return 0;
  std::uint64_t number = 0;
  for (at = text.find_first_not_of(" \t", at + label.size());
       at < text.size() && text[at] >= '0' && text[at] <= '9'; ++at) {
    number = number * 10 + static_cast<std::uint64_t>(text[at] - '0');
  }
  return number;
}

/// Builds a string in a buffer that its user has made large enough.
class TextBuilder {
 public:
  explicit TextBuilder(char* buffer) : end_(buffer) {}

  TextBuilder& operator<<(std::string_view text) {
    for (const char c : text) *end_++ = c;
    *end_ = '\0';
    return *this;
  }
  TextBuilder& operator<<(std::uint32_t number) {
    char digits[10];
    std::size_t first = sizeof digits;
    do {
      digits[--first] = static_cast<char>('0' + number % 10);
    } while ((number /= 10) != 0);
    return *this << std::string_view(digits + first, sizeof digits - first);
  }

 private:
  char* end_;
};

}  // namespace utracefs::libc
