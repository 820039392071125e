#include "daemon/server.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <tuple>

#include "daemon/mount_point.h"
#include "daemon/report.h"
#include "daemon/system/scheduling.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {
namespace {

/// Each target costs a few descriptors.
void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

void unblock_signals() {
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

/// Keeps the daemon from holding open a pipe whose reader waits for the end of the input.
void close_inherited_except(int kept) {
  const auto number = static_cast<unsigned>(kept);
  if (kept > STDERR_FILENO + 1) ::close_range(STDERR_FILENO + 1, number - 1, 0);
  ::close_range(number + 1, ~0U, 0);
  redirect_to_null({STDIN_FILENO, STDOUT_FILENO});
}

int serve_in_background(const fs::MountOptions& options, ServerLife life, UniqueFd ready) {
  ::setsid();
  close_inherited_except(ready.get());
  if (life == ServerLife::kEndsWithCaller) end_with_parent();
  const int status = serve(options, [&] {
    if (life == ServerLife::kIndependent) {
      report_to_system_log();
      redirect_to_null({STDERR_FILENO});
    }
    std::ignore = ::write(ready.get(), "", 1);
    ready.reset();
  });
  if (life == ServerLife::kEndsWithCaller) ::rmdir(options.directory.c_str());
  return status;
}

}  // namespace

int serve(fs::MountOptions options, const std::function<void()>& on_ready) {
  const auto directory = prepare_mount_point(options.directory);
  if (!directory) return fail(directory.error());
  options.directory = *directory;
  if (::chdir("/") != 0) return fail(os_error("/"));
  raise_descriptor_limit();
  std::ignore = std::signal(SIGPIPE, SIG_IGN);

  Loop loop;
  const SignalWatch signals(loop, {SIGTERM, SIGINT, SIGHUP}, [&](int) { loop.stop(); });
  unblock_signals();
  const auto mount = fs::Mount::create(loop, options, [&] { loop.stop(); });
  if (!mount) return fail(mount.error());
  ask_for_short_time_slices();
  const Result<void> ran = loop.run_with_deputy(on_ready);
  return ran ? 0 : fail(ran.error());
}

std::optional<Child> start_server(const fs::MountOptions& options, ServerLife life) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    report(os_error("pipe").message);
    return std::nullopt;
  }
  UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  auto server = Child::start([&] { return serve_in_background(options, life, std::move(writer)); });
  if (!server) {
    report(server.error().message);
    return std::nullopt;
  }
  writer.reset();

  char ready = 0;
  if (TEMP_FAILURE_RETRY(::read(reader.get(), &ready, 1)) == 1) return *server;
  if (const int status = server->wait(); status != kFailed) {
    report("the daemon ended as it started, with status " + std::to_string(status));
  }
  return std::nullopt;
}

}  // namespace utracefs::cli
