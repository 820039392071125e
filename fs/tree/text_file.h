#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "fs/tree/node.h"

namespace utracefs::fs {

/// A file whose text is made whole by each read at offset 0, and that takes each write as a value.
class TextFile : public File {
 public:
  Result<std::unique_ptr<Handle>> open(int flags) override;

  virtual Job<Result<std::string>> read(Request& request) = 0;
  virtual Job<Result<void>> write(Request& request, std::string_view text);
};

/// The open form of a TextFile.
class TextHandle : public Handle {
 public:
  explicit TextHandle(TextFile& file) : file_(file) {}

  Job<Result<std::string>> read(Request& request, ReadRange range) override;
  Job<Result<std::size_t>> write(Request& request, std::string_view bytes) override;

 private:
  TextFile& file_;
  std::optional<std::string> text_;
};

}  // namespace utracefs::fs
