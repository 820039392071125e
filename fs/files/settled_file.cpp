#include "fs/files/settled_file.h"

namespace utracefs::fs {

Job<Result<std::string>> SettledFile::read(Request& request) {
  if (reading_ == Reading::kAtOnce) return finished_read(show());
  return read_settled(request, drain_, [this] { return show(); });
}

Job<Result<void>> SettledFile::write(Request& request, std::string_view text) {
  return change_settled(request, drain_, [this, text] { return change(text); });
}

Job<Result<std::string>> read_settled(Request& request, DrainAccess& drain,
                                      std::function<std::string()> show) {
  const Result<DrainLock::Guard> guard = co_await drain.settle(request);
  if (!guard) co_return guard.error();
  co_return show();
}

Job<Result<void>> change_settled(Request& request, DrainAccess& drain,
                                 std::function<Result<void>()> change) {
  const Result<DrainLock::Guard> guard = co_await drain.settle(request);
  if (!guard) co_return guard.error();
  co_return change();
}

}  // namespace utracefs::fs
