#include "fs/tree/text_file.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

namespace utracefs::fs {

bool opens_to_read(int flags) { return (flags & O_ACCMODE) != O_WRONLY; }
bool opens_to_truncate(int flags) {
  return (flags & O_ACCMODE) != O_RDONLY && (flags & O_TRUNC) != 0;
}

void TextFile::open(int flags, Opened opened) {
  if (!opens_to_truncate(flags)) {
    opened(make_handle());
    return;
  }
  auto handle = std::make_shared<std::unique_ptr<Handle>>(make_handle());
  truncate([handle, opened = std::move(opened)](const Result<void>& result) {
    if (result) {
      opened(std::move(*handle));
    } else {
      opened(result.error());
    }
  });
}

std::unique_ptr<Handle> TextFile::make_handle() { return std::make_unique<TextHandle>(*this); }

void TextHandle::read(std::unique_ptr<ReadRequest> request) {
  if (request->offset == 0 || !has_text_) {
    Result<std::string> text = file_.read();
    if (!text) {
      request->fail(text.error().code);
      return;
    }
    text_ = *std::move(text);
    has_text_ = true;
  }
  const std::size_t offset = std::min<std::uint64_t>(request->offset, text_.size());
  request->reply(std::string_view(text_).substr(offset, request->size));
}

void TextHandle::write(std::string_view bytes, pid_t /*writer*/, Written written) {
  file_.write(bytes, taking(bytes.size(), std::move(written)));
}

Done taking(std::size_t size, Written written) {
  return [size, written = std::move(written)](const Result<void>& result) {
    written(result ? Result<std::size_t>(size) : result.error());
  };
}

}  // namespace utracefs::fs
