// count_calls MODULE FUNCTION PROGRAM...: counts a program's calls of a function, with no mount.
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "probes/base/unique_fd.h"
#include "probes/client.h"
#include "probes/engine.h"

using namespace utracefs;

struct Counter : probes::HitConsumer {
  void on_hits(std::span<const probes::Hit> hits) override { calls += hits.size(); }
  std::atomic<std::size_t> calls = 0;
};

Result<void> count_calls(const probes::SymbolLocation& function, char** program) {
  Loop loop;
  Counter counter;
  const auto created = probes::Engine::create(loop, counter);
  UTRACEFS_TRY(created);
  probes::Engine& engine = **created;

  // The probe waits for its module, and is armed before the program's main function.
  probes::ProbeSpec spec;
  spec.location = function;
  const auto probe = engine.register_probe(spec);
  UTRACEFS_TRY(probe);
  std::optional<Result<void>> enabled;
  engine.enable({&*probe, 1}, [&](const auto& results) { enabled = results[0]; });
  loop.run_until([&] { return enabled.has_value(); });
  UTRACEFS_TRY(*enabled);

  setenv("LD_PRELOAD", AGENT, 1);
  setenv(probes::kAddressVariable, engine.address().c_str(), 1);
  pid_t pid = 0;
  if (const int error = posix_spawnp(&pid, program[0], nullptr, nullptr, program, environ)) {
    return os_error(program[0], error);
  }
  {
    const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    const ReadWatch on_exit(loop, process.get(), [&] { loop.stop(); });
    loop.run();
    waitpid(pid, nullptr, 0);
  }
  engine.flush();
  std::printf("%zu calls\n", counter.calls.load());

  // This returns at once. The callback comes after a grace period.
  bool reclaimed = false;
  engine.unregister_async(*probe, [&] { reclaimed = true; });
  loop.run_until([&] { return reclaimed; });
  std::puts("the probe is reclaimed");
  return {};
}

int main(int argc, char** argv) {
  const auto counted = argc > 3 ? count_calls({argv[1], argv[2], 0}, argv + 3)
                                : Error{EINVAL, "usage: count_calls MODULE FUNCTION PROGRAM..."};
  if (!counted) std::fprintf(stderr, "%s\n", counted.error().message.c_str());
  return counted ? 0 : 1;
}
