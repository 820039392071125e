#include "probes/agent/exec.h"

#include <sys/mman.h>

#include <cerrno>
#include <new>

#include "probes/agent/environment.h"
#include "probes/agent/handshake.h"
#include "probes/agent/memory_calls.h"
#include "probes/agent/notes.h"
#include "probes/agent/session.h"
#include "probes/agent/survey.h"
#include "probes/libc/program.h"

namespace utracefs::agent {
namespace {

/// A larger environment is built in a mapping.
constexpr std::size_t kMostOnStack = 1024;

/// That mapping. The successful exec of a vfork child leaves it in the parent, whose thread frees
/// it at its next exec.
constinit thread_local Span environment_room;

void free_environment_room() {
  if (environment_room.begin == 0) return;
  unmap_own_memory(environment_room);
  environment_room = {};
}

/// The program's call. Its methods return minus an errno, or not at all.
struct ExecCall {
  int directory;
  const char* path;
  char* const* argv;
  char* const* envp;
  int flags;

  long with(char* const* environment) const {
    return directory == AT_FDCWD && flags == 0
               ? system_call(SYS_execve, path, argv, environment)
               : system_call(SYS_execveat, directory, path, argv, environment, flags);
  }

  /// With the environment that `build` makes in `size` bytes.
  template <typename Build>
  long with_built(std::size_t size, Build build) const {
    if (size <= kMostOnStack) return with(build(__builtin_alloca(size)));
    if (!process.may_call_kernel()) return -ENOMEM;
    free_environment_room();
    const long room = system_call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (failed(room)) return -ENOMEM;
    environment_room = {static_cast<std::uint64_t>(room), static_cast<std::uint64_t>(room) + size};
    const long result = with(build(reinterpret_cast<void*>(room)));
    free_environment_room();
    return result;
  }

  long without_agent(const GivenEnvironment& given) const {
    if (given.agent().empty()) return with(envp);
    const long result =
        with_built(given.room_for({}), [&](void* room) { return given.without_agent(room); });
    return result == -ENOMEM ? with(envp) : result;
  }

  long with_agent(const GivenEnvironment& given, std::string_view agent,
                  const Invitation& invitation) const {
    return with_built(given.room_for(agent),
                      [&](void* room) { return given.with_agent(room, agent, invitation); });
  }
};

/// The loader complains on standard error of a library that it cannot preload.
bool can_preload(std::string_view agent) {
  char path[256];
  if (agent.size() >= sizeof path) return true;
  libc::TextBuilder(path) << agent;
  return system_call(SYS_faccessat, AT_FDCWD, path, R_OK) == 0;
}

/// Has the kernel check the path and the environment, by an exec that cannot succeed. It copies
/// both before it comes to an argument that is too long.
bool passes_trial(ExecCall call) {
  constexpr std::size_t kLongestArgument = 32 * kPageSize;
  [[gnu::section(".bss.large")]] static char too_long[kLongestArgument + 1];
  machine::fill_bytes(too_long, 'x', kLongestArgument);
  char* const arguments[] = {too_long, nullptr};
  call.argv = arguments;
  return call.with(call.envp) == -E2BIG;
}

std::string_view name_of(const ExecCall& call) {
  return call.path[0] != '\0' ? call.path : "a descriptor's file";
}

/// Nothing but the exec itself is sure to be allowed, so the program cannot be looked at. Its agent
/// could not join the engine either.
void exec_under_filter(const ExecCall& call) {
  if (!passes_trial(call)) return;
  PointerCheck trusting{PointerCheck::Trusting()};
  const GivenEnvironment given(call.envp, trusting);
  const ExecNote note(Obstacle::kFilter, name_of(call));
  call.without_agent(given);
}

struct ExecPlan {
  enum class Action : std::uint8_t { kNothing, kAppendAgent, kRemoveAgent, kKeepVariables };

  Action action;
  Obstacle obstacle = Obstacle::kNone;
};

/// `agent` is the file that the new program would preload.
ExecPlan judge(const libc::Program& program, std::string_view agent, const EngineAddress& address,
               bool invited) {
  using enum ExecPlan::Action;
  if (!program.may_run()) return {kNothing};
  Obstacle around = program.tight_limit();
  if (!can_preload(agent)) {
    around = Obstacle::kAgentOutOfReach;
  } else if (!can_reach_engine(address)) {
    around = Obstacle::kEngineOutOfReach;
  }
  const Obstacle inside = program.obstacle();
  // A static program ignores the variables, and its children may be traced by them.
  if (inside == Obstacle::kStatic && around == Obstacle::kNone) return {kKeepVariables, inside};
  if (inside != Obstacle::kNone && !(inside == Obstacle::kUnknownProgram && invited)) {
    return {kRemoveAgent, inside};
  }
  return around != Obstacle::kNone ? ExecPlan{kRemoveAgent, around} : ExecPlan{kAppendAgent};
}

template <typename Judge>
[[gnu::noinline]] ExecPlan with_program_on_stack(const ExecCall& call, Judge judge) {
  return judge(libc::Program(call.directory, call.path, call.flags));
}

/// A libc::Program is large for a signal's stack, so it goes there only while another thread has
/// the spare room.
template <typename Judge>
ExecPlan with_program(const ExecCall& call, Judge judge) {
  alignas(libc::Program) static char spare[sizeof(libc::Program)];
  static std::atomic<bool> taken;
  if (taken.exchange(true)) return with_program_on_stack(call, judge);
  const ExecPlan plan = judge(*new (spare) libc::Program(call.directory, call.path, call.flags));
  taken = false;
  return plan;
}

}  // namespace

void before_exec(int directory, const char* path, char* const* argv, char* const* envp, int flags) {
  using enum ExecPlan::Action;
  if (notes == nullptr || process.control == nullptr || info.detached != 0) return;
  const ExecCall call{directory, path, argv, envp, flags};
  if (!process.may_call_kernel()) return exec_under_filter(call);

  PointerCheck check;
  const GivenEnvironment given(envp, check);
  if (!given.is_readable() || !check.can_read_text(path)) return;
  // An inner `utracefs run` may have invited the program to another engine.
  Invitation invitation{};
  const bool invited = !given.agent().empty() && given.address() != nullptr &&
                       invitation.address.parse(given.address());
  const bool to_ours = !invited || invitation.address.is_same_engine(joined_engine());
  if (given.only_lists_libraries() || (to_ours && !process.engine_lives())) {
    if (!given.agent().empty()) call.without_agent(given);
    return;
  }
  if (!invited) invitation.address = joined_engine();

  // A bare name is how `utracefs run` gets round a blank in the path.
  const std::string_view own_file = find_own_module()->l_name;
  const std::string_view item = invited ? given.agent() : own_file;
  const bool is_bare = item.find('/') == item.npos;
  ExecPlan plan = with_program(call, [&](const libc::Program& program) {
    return judge(program, is_bare ? own_file : item, invitation.address, invited);
  });
  if (plan.action == kAppendAgent && item.find_first_of(": ") != item.npos) {
    plan = {kRemoveAgent, Obstacle::kAgentOutOfReach};
  }
  if (plan.action == kNothing) return;
  if (plan.action == kAppendAgent) {
    // The new agent would keep away from a filter that this one has been told to trust.
    const bool vouched = to_ours && (process.installed_filter || process.guard().own_filter != 0);
    if (vouched) invitation.address.filters = ~0U;
    if (to_ours) invitation.mood = mood_for_new_program();
    if (invited && !vouched && invitation.mood == Patience::Mood::kHopeful) return;
    const long error = call.with_agent(given, item, invitation);
    if (invited || (error != -E2BIG && error != -ENOMEM)) return;
    plan = {kRemoveAgent, Obstacle::kFullEnvironment};
  }
  const ExecNote note(plan.obstacle, name_of(call));
  if (plan.action == kKeepVariables) {
    call.with(envp);
  } else {
    call.without_agent(given);
  }
}

}  // namespace utracefs::agent
