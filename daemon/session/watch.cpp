#include "daemon/session/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>

#include "daemon/report.h"

namespace utracefs::cli {
namespace {

constexpr std::chrono::milliseconds kTick(100);
constexpr std::size_t kStreamBlock = std::size_t{128} * 1024;

bool is_ready(int descriptor, short events) {
  pollfd request = {descriptor, events, 0};
  return ::poll(&request, 1, 0) > 0;
}

/// How much of `text` a ready output takes without blocking. It ends with a line if it can, since
/// the program may write there too.
std::size_t writable_size(std::string_view text) {
  struct stat status = {};
  if (text.size() <= PIPE_BUF ||
      (::fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode))) {
    return text.size();
  }
  const std::size_t last = text.rfind('\n', PIPE_BUF - 1);
  return last == std::string_view::npos ? PIPE_BUF : last + 1;
}

}  // namespace

Watch::Watch(Question& question, Tracefs& files, const Subject& subject, const HeldSignals& signals,
             const Child* program)
    : question_(question), files_(files), subject_(subject), signals_(signals), program_(program) {
  (void)std::signal(SIGPIPE, SIG_IGN);
}

Result<void> Watch::open() {
  signal_queue_ = signals_.queue();
  if (!signal_queue_) return os_error("signalfd");
  if (subject_.pid != 0) {
    const auto process = static_cast<int>(::syscall(SYS_pidfd_open, subject_.pid, 0));
    if (process < 0 && errno != ESRCH) return os_error("pidfd_open");
    process_.reset(process);
  }
  if (const std::string name = question_.stream(); !name.empty()) {
    auto stream = files_.open(name, O_RDONLY | O_NONBLOCK);
    UTRACEFS_TRY(stream);
    stream_ = *std::move(stream);
  }
  if (subject_.duration) deadline_ = Clock::now() + *subject_.duration;
  return {};
}

Result<void> Watch::until_end() {
  for (auto next_tick = Clock::now(); !has_ended_;) {
    wait_for_work();
    if (output_.empty()) UTRACEFS_TRY(read_stream());
    if (Clock::now() >= next_tick) {
      next_tick = Clock::now() + kTick;
      UTRACEFS_TRY(pass_on_notices());
      if (output_.empty() && !is_ready(stream_.get(), POLLIN)) question_.rest(output_);
    }
    UTRACEFS_TRY(write_output());
    note_end();
  }
  return {};
}

Result<void> Watch::drain() {
  deadline_.reset();
  const int signals_before = signals_taken_;
  for (; !output_is_closed_ && signals_taken_ == signals_before; take_signals()) {
    if (output_.empty()) {
      const Result<bool> has_read = read_stream();
      UTRACEFS_TRY(has_read);
      if (!*has_read) break;
    } else {
      wait_for_work();
    }
    UTRACEFS_TRY(write_output());
  }
  if (signals_taken_ != signals_before) {
    output_.clear();
    report("interrupted again; the remaining records were not printed");
  }
  question_.rest(output_);
  stream_.reset();
  return pass_on_notices();
}

Result<void> Watch::print_answer() {
  Result<void> answered = question_.answer(files_, output_);
  for (const int before = signals_taken_; signals_taken_ == before; take_signals()) {
    UTRACEFS_TRY(write_output());
    if (output_.empty()) break;
    wait_for_work();
  }
  return answered;
}

void Watch::await_program() {
  stream_.reset();
  output_.clear();
  for (note_end(); !has_ended_; note_end()) wait_for_work();
}

void Watch::wait_for_work() {
  const bool has_output = !output_.empty();
  std::array<pollfd, 3> requests = {{
      {signal_queue_.get(), POLLIN, 0},
      {has_output ? -1 : stream_.get(), POLLIN, 0},
      {has_output ? STDOUT_FILENO : -1, POLLOUT, 0},
  }};
  auto limit = kTick;
  if (deadline_) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now());
    limit = std::clamp(left, std::chrono::milliseconds(0), kTick);
  }
  ::poll(requests.data(), requests.size(), static_cast<int>(limit.count()));
}

void Watch::take_signals() {
  signalfd_siginfo signal = {};
  while (::read(signal_queue_.get(), &signal, sizeof signal) > 0) {
    if (signal.ssi_signo == SIGCHLD) continue;
    ++signals_taken_;
    // The terminal sends a key's signal to the program too.
    const bool is_key = signal.ssi_code == SI_KERNEL && signal.ssi_signo != SIGHUP;
    if (program_ != nullptr && !is_key) program_->signal(static_cast<int>(signal.ssi_signo));
  }
}

void Watch::note_end() {
  take_signals();
  // With no event asked for, poll reports only that the reader has gone.
  output_is_closed_ |= stream_ && is_ready(STDOUT_FILENO, 0);
  has_ended_ = was_interrupted() || output_is_closed_ || (deadline_ && Clock::now() >= *deadline_);
  if (program_ != nullptr) {
    has_ended_ |= program_->has_ended();
  } else if (!process_ || is_ready(process_.get(), POLLIN)) {
    const auto targets = files_.read("utracefs/targets");
    has_ended_ |= !targets || targets->empty();
  }
}

Result<bool> Watch::read_stream() {
  if (!stream_) return false;
  std::array<char, kStreamBlock> block;
  const ssize_t count = ::read(stream_.get(), block.data(), block.size());
  if (count < 0 && errno != EAGAIN && errno != EINTR) {
    const Error error = os_error("cannot read the records");
    UTRACEFS_TRY(pass_on_notices());  // which says so if the daemon has died
    return error;
  }
  if (count <= 0) return false;

  std::string_view text = unfinished_line_.append(block.data(), count);
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    question_.read(text.substr(0, end), output_);
    text.remove_prefix(end + 1);
  }
  unfinished_line_.erase(0, unfinished_line_.size() - text.size());
  UTRACEFS_TRY(question_.keep_up(files_));
  return true;
}

Result<void> Watch::write_output() {
  std::string_view rest = output_;
  while (!rest.empty() && !output_is_closed_ && is_ready(STDOUT_FILENO, POLLOUT)) {
    const ssize_t count = ::write(STDOUT_FILENO, rest.data(), writable_size(rest));
    if (count < 0 && errno != EPIPE && errno != EAGAIN) return os_error("standard output");
    output_is_closed_ = count < 0 && errno == EPIPE;
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
  output_.erase(0, output_is_closed_ ? output_.size() : output_.size() - rest.size());
  return {};
}

Result<void> Watch::pass_on_notices() {
  const auto notices = files_.take_notices();
  UTRACEFS_TRY(notices);
  for (const std::string& notice : *notices) report(notice);
  return {};
}

}  // namespace utracefs::cli
