#include "fs/tree/command_file.h"

#include <algorithm>
#include <utility>

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

constexpr std::size_t kRecognisedBytes = 256;

/// Programs copy in multiples of a page. FUSE cuts a long write after a multiple of 32 pages, of
/// which the first may be partly used.
bool has_block_size(std::size_t size) {
  constexpr std::size_t kPage = 4096;
  return size % kPage == 0 || (size + kPage - 1) % (32 * kPage) < kPage;
}

}  // namespace

Result<std::unique_ptr<Handle>> CommandFile::open(int /*flags*/) {
  return handle<CommandHandle>(*this);
}

Job<Result<void>> CommandHandle::run_lines(Request& request, std::string text) {
  const std::unique_ptr<CommandRunner> runner = commands_.runner(writer_);
  std::string_view rest = text;
  while (!rest.empty()) {
    if (request.is_due()) UTRACEFS_JOB_TRY(co_await request.give_way());
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const std::size_t length = std::min(line.size() + 1, rest.size());
    rest.remove_prefix(length);
    if (length > kMaxCommandLength + 1 || line.find('\0') != std::string_view::npos) {
      runner->on_refused(line);
      co_return Error{};
    }
    const std::string_view command = line.substr(0, line.find('#'));
    if (trim_front(command).empty()) continue;
    const Result<void> result = co_await runner->run(request, command);
    if (result) continue;
    if (result.error().code != EINTR) runner->on_refused(command);
    co_return result;
  }
  co_return Result<void>();
}

Job<Result<std::size_t>> CommandHandle::write(Request& request, std::string_view bytes) {
  const std::string_view start = bytes.substr(0, kRecognisedBytes);
  const std::optional<FailedBlock> failed = std::exchange(failed_block_, std::nullopt);
  if (failed && failed->start == start) co_return failed->error;

  writer_ = request.caller();
  std::string text = std::exchange(unfinished_, std::string()).append(bytes);
  const std::size_t newline = text.rfind('\n');
  const bool follows_block =
      std::exchange(expects_more_, newline != std::string::npos && has_block_size(bytes.size()));
  if (expects_more_) {
    unfinished_ = text.substr(newline + 1);
    text.resize(newline + 1);
  }
  const Result<void> result = co_await run_lines(request, std::move(text));
  if (result) co_return bytes.size();
  unfinished_.clear();
  if (follows_block) failed_block_ = FailedBlock{std::string(start), result.error()};
  co_return result.error();
}

Job<Result<void>> CommandHandle::flush(Request& request) {
  return unfinished_.empty() ? finished() : run_lines(request, std::exchange(unfinished_, {}));
}

}  // namespace utracefs::fs
