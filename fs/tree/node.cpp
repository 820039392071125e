#include "fs/tree/node.h"

#include <fcntl.h>

#include <utility>

namespace utracefs::fs {

Job<Result<void>> finished(Result<void> result) { co_return std::move(result); }
Job<Result<std::size_t>> finished_write(Result<std::size_t> count) { co_return std::move(count); }
Job<Result<std::string>> finished_read(Result<std::string> text) { co_return std::move(text); }

Job<Result<std::string>> Handle::read(Request& /*request*/, ReadRange /*range*/) {
  return finished_read(Error{});
}
Job<Result<std::size_t>> Handle::write(Request& /*request*/, std::string_view /*bytes*/) {
  return finished_write(Error{});
}
Job<bool> Handle::poll(Request& /*request*/) { co_return true; }
Job<Result<void>> Handle::wait_until_readable(Request& /*request*/) { return finished(); }
Job<Result<void>> Handle::flush(Request& /*request*/) { return finished(); }

Job<Result<void>> File::truncate(Request& /*request*/) { return finished(); }

bool opens_to_read(int flags) { return (flags & O_ACCMODE) != O_WRONLY; }
bool opens_to_truncate(int flags) {
  return (flags & O_ACCMODE) != O_RDONLY && (flags & O_TRUNC) != 0;
}

Job<Result<void>> Directory::make_directory(Request& /*request*/, std::string_view /*name*/) {
  return finished(Error{EPERM, {}});
}
Job<Result<void>> Directory::remove_directory(Request& /*request*/, std::string_view /*name*/) {
  return finished(Error{EPERM, {}});
}

}  // namespace utracefs::fs
