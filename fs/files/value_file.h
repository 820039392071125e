#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "fs/tree/text_file.h"

namespace utracefs::fs {

/// A decimal number, with at most a newline after it.
Result<std::uint64_t> parse_file_number(std::string_view text);

/// A file that is written a number.
class NumberFile : public TextFile {
 public:
  void write(std::string_view text, Done done) final;

 protected:
  virtual void set(std::uint64_t number, Done done) = 0;
};

/// A file that is written 0 or 1.
class SwitchFile : public NumberFile {
 protected:
  static std::string shown(bool on) { return on ? "1\n" : "0\n"; }
  virtual void turn(bool on, Done done) = 0;

 private:
  void set(std::uint64_t number, Done done) final;
};

/// A file whose text never changes.
class ConstantFile final : public ReadOnlyFile {
 public:
  template <typename Subject>
  ConstantFile(Subject& /*subject*/, std::string_view text) : text_(text) {}

  Result<std::string> read() override { return std::string(text_); }

 private:
  std::string_view text_;
};

/// A file that shows what a function says about the directory's subject.
template <typename Subject>
class ReportFile final : public ReadOnlyFile {
 public:
  using Report = std::string (*)(Subject&);

  ReportFile(Subject& subject, Report report) : subject_(subject), report_(report) {}

  Result<std::string> read() override { return report_(subject_); }

 private:
  Subject& subject_;
  Report report_;
};

}  // namespace utracefs::fs
