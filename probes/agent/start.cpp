// The two ways into the agent: its constructor, and the call that an injector makes.

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>

#include "probes/agent/imports.h"
#include "probes/agent/sanitizers.h"
#include "probes/agent/session.h"
#include "probes/agent/survey.h"
#include "probes/libc/link_map.h"
#include "probes/libc/version.h"

extern "C" {
[[gnu::visibility("hidden")]] void utracefs_entry();
[[gnu::visibility("hidden")]] void utracefs_hook_entry();
[[gnu::visibility("hidden")]] extern char utracefs_variables[], utracefs_variables_end[];
}

namespace utracefs::agent {
namespace {

/// What follows `prefix` in `text`, or null.
const char* after_prefix(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++text, ++prefix) {
    if (*text != *prefix) return nullptr;
  }
  return text;
}

void note_run_name() {
  const auto* path = reinterpret_cast<const char*>(imported::auxiliary_value(AT_EXECFN));
  std::size_t length = 0;
  for (; path != nullptr && *path != '\0'; ++path) {
    if (*path == '/') {
      length = 0;
    } else if (length + 1 < sizeof info.run_name) {
      info.run_name[length++] = *path;
    }
  }
  info.run_name[length] = '\0';
}

/// It uses only calls that the loader has just made, so no filter can object to it.
std::uint32_t count_seccomp_filters() {
  const long fd = system_call(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  char status[4096];
  const long size = system_call(SYS_read, fd, status, sizeof status - 1);
  system_call(SYS_close, fd);
  status[size > 0 ? size : 0] = '\0';
  std::uint32_t count = 0;
  for (long i = 0; i < size; ++i) {
    const char* digit = after_prefix(status + i, "\nSeccomp_filters:\t");
    for (; digit != nullptr && *digit >= '0' && *digit <= '9'; ++digit) {
      count = count * 10 + static_cast<std::uint32_t>(*digit - '0');
    }
  }
  return count;
}

/// Whether the constructor has found a C library that the agent can work beside.
[[gnu::section(".data")]] bool usable;

/// Maps the zeroed variables; see agent.ld. RLIMIT_DATA does not count what looks like a stack.
/// This one cannot grow, since the agent's code lies just below it.
bool map_variables() {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE | MAP_STACK;
  const std::size_t size = utracefs_variables_end - utracefs_variables;
  return !failed(system_call(SYS_mmap, &utracefs_variables[0], size, PROT_READ | PROT_WRITE,
                             kFlags | MAP_GROWSDOWN, -1, 0));
}

void describe_process() {
  prepare_process();
  info.gate = reinterpret_cast<std::uint64_t>(&gate);
  info.entry = reinterpret_cast<std::uint64_t>(&utracefs_entry);
  info.hook_entry = reinterpret_cast<std::uint64_t>(&utracefs_hook_entry);
  info.active_sites = reinterpret_cast<std::uint64_t>(&utracefs_active_sites);
  info.loader_debug = reinterpret_cast<std::uint64_t>(find_loader_debug());
  note_run_name();
  resolve_ifuncs();
  imported::register_atfork(nullptr, nullptr, rejoin_after_fork, nullptr);
}

void join_at_start(char** environment) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const char* const text = after_prefix(*environment, "UTRACEFS_ADDRESS=");
    EngineAddress address{};
    if (text == nullptr || !address.parse(text)) continue;
    if (count_seccomp_filters() > address.filters) return;
    reserve_arenas();
    if (start_session(address, Hello::Kind::kStart, -1) == EPROTO) {
      constexpr char kMessage[] = "utracefs: not tracing: the daemon is of another version\n";
      system_call(SYS_write, 2, kMessage, sizeof kMessage - 1);
    }
    return;
  }
}

/// Linked with `-z initfirst`, so it usually runs before any other constructor, and before getenv
/// works. Under dlopen, the loader's lock is held and every module is relocated. Only glibc passes
/// the arguments.
[[gnu::constructor]] void start(int /*argc*/, char** /*argv*/, char** environment) {
  const link_map* const agent = find_own_module();
  if (agent == nullptr || &imported::glibc_version == nullptr) return;
  const bool preloaded = libc::is_preloaded(*agent, *find_loader_debug());
  const std::uint32_t release = libc::release_of(imported::glibc_version());
  usable = release >= libc::kOldestRelease && map_variables();
  if (usable) {
    glibc_release = release;
    describe_process();
    if (preloaded && imported::auxiliary_value(AT_SECURE) == 0) join_at_start(environment);
  }
  if (preloaded) start_sanitizer();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int utracefs_agent_attach(int socket, const char* text) {
  EngineAddress address{};
  if (!usable || !address.parse(text)) {
    system_call(SYS_close, socket);
    return usable ? EINVAL : ENOTSUP;
  }
  imported::visit_modules(
      [](dl_phdr_info*, std::size_t, void*) {
        forget_unloaded_modules();
        reserve_arenas();
        return 1;
      },
      nullptr);
  return start_session(address, Hello::Kind::kAttach, socket);
}

}  // namespace utracefs::agent
