#include "fs/tree/text_file.h"

#include <algorithm>
#include <utility>

namespace utracefs::fs {

Result<std::unique_ptr<Handle>> TextFile::open(int /*flags*/) { return handle<TextHandle>(*this); }

Job<Result<void>> TextFile::write(Request& /*request*/, std::string_view /*text*/) {
  return finished(Error{});
}

Job<Result<std::string>> TextHandle::read(Request& request, ReadRange range) {
  if (range.offset == 0 || !text_) {
    Result<std::string> text = co_await file_.read(request);
    if (!text) co_return text.error();
    text_ = *std::move(text);
  }
  co_return text_->substr(std::min<std::uint64_t>(range.offset, text_->size()), range.size);
}

Job<Result<std::size_t>> TextHandle::write(Request& request, std::string_view bytes) {
  UTRACEFS_JOB_TRY(co_await file_.write(request, bytes));
  co_return bytes.size();
}

}  // namespace utracefs::fs
