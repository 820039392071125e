#include "fs/tree/command_file.h"

#include <algorithm>
#include <utility>

#include "fs/text/scan.h"
#include "fs/tree/steps.h"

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

void run_commands(std::string text, CommandRunner run, Done done) {
  const auto lines = std::make_shared<const std::string>(std::move(text));
  Step step = [lines, rest = std::string_view(*lines),
               run = std::move(run)](const Done& finish) mutable {
    while (!rest.empty()) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      const std::size_t length = std::min(line.size() + 1, rest.size());
      rest.remove_prefix(length);
      if (length > kMaxCommandLength + 1 || line.find('\0') != std::string_view::npos) {
        finish(Error{});
        return true;
      }
      const std::string_view command = line.substr(0, line.find('#'));
      if (trim_front(command).empty()) continue;
      run(command, finish);
      return true;
    }
    return false;
  };
  run_steps(std::move(step), std::move(done));
}

void CommandHandle::write(std::string_view bytes, pid_t writer, Written written) {
  const std::string start(bytes.substr(0, kRecognisedBytes));
  if (const auto failed = std::exchange(failed_block_, {}); failed && failed->start == start) {
    written(failed->error);
    return;
  }
  writer_ = writer;
  std::string text = std::exchange(unfinished_, {}).append(bytes);
  const std::size_t newline = text.rfind('\n');
  const bool follows_block =
      std::exchange(expects_more_, newline != std::string::npos && has_block_size(bytes.size()));
  if (expects_more_) {
    unfinished_ = text.substr(newline + 1);
    text.resize(newline + 1);
  }
  run_commands(std::move(text), runner(writer),
               [this, start, follows_block,
                done = taking(bytes.size(), std::move(written))](const Result<void>& result) {
                 if (!result) unfinished_.clear();
                 if (!result && follows_block) failed_block_ = {start, result.error()};
                 done(result);
               });
}

void CommandHandle::flush(Done done) {
  run_commands(std::exchange(unfinished_, {}), runner(writer_), std::move(done));
}

class CommandFile::Open final : public CommandHandle {
 public:
  explicit Open(CommandFile& file) : CommandHandle(file), commands_(file) {}

 protected:
  CommandRunner runner(pid_t /*writer*/) override {
    return [this](std::string_view command, Done done) { commands_.run(command, std::move(done)); };
  }

 private:
  CommandFile& commands_;
};

std::unique_ptr<Handle> CommandFile::make_handle() { return std::make_unique<Open>(*this); }

}  // namespace utracefs::fs
