#pragma once

#include <string>
#include <string_view>

#include "fs/tree/node.h"

namespace utracefs::fs {

/// What the flags of open(2) ask for.
bool opens_to_read(int flags);
bool opens_to_truncate(int flags);

/// Finishes a write by taking `size` bytes, or with its error.
Done taking(std::size_t size, Written written);

// NOLINTBEGIN(performance-unnecessary-value-param): overriders keep the callbacks.

/// A file whose text is made whole by each read at offset 0, and that takes each write as a value.
class TextFile : public File {
 public:
  void open(int flags, Opened opened) override;

  virtual Result<std::string> read() = 0;
  /// `text` lasts only until this returns.
  virtual void write(std::string_view /*text*/, Done done) { done(Error{}); }
  /// The file is being opened for writing with O_TRUNC.
  virtual void truncate(Done done) { done({}); }

 protected:
  virtual std::unique_ptr<Handle> make_handle();
};

/// A TextFile that cannot be written.
class ReadOnlyFile : public TextFile {
 public:
  mode_t mode() const override { return kReadOnly; }
};

/// The open form of a TextFile.
class TextHandle : public Handle {
 public:
  explicit TextHandle(TextFile& file) : file_(file) {}

  void read(std::unique_ptr<ReadRequest> request) override;
  void write(std::string_view bytes, pid_t writer, Written written) override;

 private:
  TextFile& file_;
  std::string text_;
  bool has_text_ = false;
};

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace utracefs::fs
