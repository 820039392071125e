// The two ways into the agent: its constructor, and the call that an injector makes.

#include <sys/mman.h>

#include <cerrno>

#include "probes/agent/hold.h"
#include "probes/agent/imports.h"
#include "probes/agent/notes.h"
#include "probes/agent/sanitizers.h"
#include "probes/agent/session.h"
#include "probes/agent/survey.h"
#include "probes/agent/watched_memory.h"
#include "probes/libc/link_map.h"
#include "probes/libc/program.h"
#include "probes/libc/version.h"

extern "C" {
[[gnu::visibility("hidden")]] void utracefs_entry();
[[gnu::visibility("hidden")]] void utracefs_hook_entry();
[[gnu::visibility("hidden")]] extern char utracefs_variables[], utracefs_variables_end[];
}

namespace utracefs::agent {
namespace {

/// Whether the constructor has found a C library that the agent can work beside.
[[gnu::section(".data")]] bool usable;

/// Maps the zeroed variables; see agent.ld. RLIMIT_DATA does not count what looks like a stack.
/// This one cannot grow, since the agent's code lies just below it.
bool map_variables() {
  constexpr int kFlags =
      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE | MAP_STACK | MAP_GROWSDOWN;
  const std::size_t size = utracefs_variables_end - utracefs_variables;
  return !failed(
      system_call(SYS_mmap, &utracefs_variables[0], size, PROT_READ | PROT_WRITE, kFlags, -1, 0));
}

std::uint64_t auxiliary_value(std::uint64_t type) {
  return &imported::auxiliary_value != nullptr ? imported::auxiliary_value(type) : 0;
}

void note_run_name() {
  const auto* const path = reinterpret_cast<const char*>(auxiliary_value(AT_EXECFN));
  if (path == nullptr) return;
  own_program = Note::of(Obstacle::kNone, path);
  std::string_view name = libc::file_name(path);
  if (name.size() >= sizeof info.run_name)
    name.remove_suffix(name.size() - sizeof info.run_name + 1);
  libc::TextBuilder(info.run_name) << name;
}

void describe_process(std::uint64_t address_limit) {
  prepare_process(address_limit);
  static std::int32_t raised_counters[kMaxSites];
  info.raised_counters = reinterpret_cast<std::uint64_t>(raised_counters);
  info.gate = reinterpret_cast<std::uint64_t>(&gate);
  info.entry = reinterpret_cast<std::uint64_t>(&utracefs_entry);
  info.hook_entry = reinterpret_cast<std::uint64_t>(&utracefs_hook_entry);
  info.active_sites = reinterpret_cast<std::uint64_t>(&utracefs_active_sites);
  info.loader_debug = reinterpret_cast<std::uint64_t>(find_loader_debug());
  resolve_ifuncs();
  watch_executable_and_main_stack();
  process.hardware_capabilities = imported::auxiliary_value(AT_HWCAP2);
  imported::register_atfork(nullptr, nullptr, rejoin_after_fork, nullptr);
}

struct Status {
  std::uint64_t filters;
  std::uint64_t mapped_bytes;
  std::uint64_t threads;
  std::uint64_t seccomp_mode;
};

/// It uses only calls that the loader has just made, so no filter can object to it.
[[gnu::noinline]] Status read_status() {
  char buffer[4096];
  const std::string_view text = libc::read_start("/proc/self/status", buffer);
  return {libc::number_after(text, "\nSeccomp_filters:"),
          libc::number_after(text, "\nVmSize:") * 1024, libc::number_after(text, "\nThreads:"),
          libc::number_after(text, "\nSeccomp:")};
}

/// `obstacle` is what is wrong with the C library, if anything.
void join_at_start(char** environment, Obstacle obstacle, std::uint64_t address_limit) {
  Invitation invitation{};
  if (auxiliary_value(AT_SECURE) != 0 || !take_invitation(environment, invitation)) return;
  const Status status = read_status();
  if (status.filters > invitation.address.filters) return;
  // Before the exec, only the program's own size was known, and not that of its libraries.
  if (obstacle == Obstacle::kNone &&
      address_limit < status.mapped_bytes + libc::kLeastAddressRoom * 3 / 4) {
    obstacle = Obstacle::kAddressLimit;
  }
  if (obstacle != Obstacle::kNone) return decline(invitation, obstacle);

  reserve_arenas();
  const bool is_late = libc::starts_after_others(*find_own_module());
  const Hello::Help help = is_late || status.threads != 1 ? Hello::Help::kNone
                           : status.seccomp_mode != 0     ? Hello::Help::kMapRegions
                                                          : Hello::Help::kWriteJumps;
  const int error = start_session(invitation, Hello::Kind::kStart, -1, help);
  if (error == EPROTO) {
    constexpr char kMessage[] = "utracefs: not tracing: the daemon is of another version\n";
    system_call(SYS_write, 2, kMessage, sizeof kMessage - 1);
  }
  if (error != 0) return;
  note_survey_limits();
  if (is_late && process.control->watch_loader.load() != 0) leave_note(Obstacle::kLateStart);
}

/// Linked with `-z initfirst`, so it usually runs before any other constructor, and before getenv
/// works. Under dlopen, the loader's lock is held and every module is relocated. Only glibc passes
/// the arguments.
[[gnu::constructor]] void start(int /*argc*/, char** /*argv*/, char** environment) {
  const link_map* const agent = &imported::glibc_version != nullptr ? find_own_module() : nullptr;
  const bool preloaded = agent != nullptr && libc::is_preloaded(*agent, *find_loader_debug());
  if (map_variables()) {
    note_run_name();
    if (agent == nullptr) {
      if (&imported::environment == nullptr) return;
      return join_at_start(imported::environment, Obstacle::kOtherLibc, 0);
    }
    glibc_release = libc::release_of(imported::glibc_version());
    usable = glibc_release >= libc::kOldestRelease;
    const std::uint64_t address_limit = libc::soft_limit(RLIMIT_AS);
    if (usable) describe_process(address_limit);
    if (preloaded) {
      join_at_start(environment, usable ? Obstacle::kNone : Obstacle::kOldGlibc, address_limit);
    }
  }
  if (preloaded && imported::auxiliary_value(AT_SECURE) == 0) wait_for_release(environment);
  if (preloaded) start_sanitizer();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int utracefs_agent_attach(int socket, const char* text) {
  Invitation invitation{};
  if (!usable || !invitation.address.parse(text)) {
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
  const int error = start_session(invitation, Hello::Kind::kAttach, socket);
  if (error == 0) note_survey_limits();
  return error;
}

}  // namespace utracefs::agent
