#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "probes/abi/notes.h"

#include "probes/abi/hook.h"

/// What agents and clients say to the engine on its SOCK_SEQPACKET socket.
///
/// The caller sends one Hello and gets a Reply, after any number of Replies that say "wait". A new
/// program may be given work with those, which it does while the engine does its own.
namespace utracefs::agent {

/// Changes with this file, layout.h and the form of trampolines. It leads every message.
inline constexpr std::uint32_t kProtocolVersion = 5;
/// How long an agent waits without a sign of life from the engine.
inline constexpr int kPatienceSeconds = 5;

/// An engine's address, as text: NAME:TOKEN:UID:FILTERS.
struct EngineAddress {
  static constexpr std::size_t kPartSize = 32;

  char name[kPartSize];  ///< Of an abstract socket.
  char token[kPartSize];
  std::uint32_t uid;
  /// A process with more seccomp filters than this must not risk a call to socket().
  std::uint32_t filters;

  bool parse(const char* text) {
    return take_part(text, name) && take_part(text, token) && take_number(text, uid, ':') &&
           take_number(text, filters, '\0');
  }

  bool is_same_engine(const EngineAddress& other) const {
    return std::string_view(name, kPartSize) == std::string_view(other.name, kPartSize);
  }

  socklen_t fill(sockaddr_un& socket_address) const {
    socket_address.sun_family = AF_UNIX;
    socket_address.sun_path[0] = '\0';
    for (std::size_t i = 0; i < kPartSize; ++i) socket_address.sun_path[i + 1] = name[i];
    return offsetof(sockaddr_un, sun_path) + 1 + kPartSize;
  }

 private:
  static bool take_part(const char*& text, char (&part)[kPartSize]) {
    for (char& c : part) {
      if (*text == '\0') return false;
      c = *text++;
    }
    return *text++ == ':';
  }

  static bool take_number(const char*& text, std::uint32_t& number, char end) {
    const char* const start = text;
    for (number = 0; *text >= '0' && *text <= '9'; ++text) {
      number = number * 10 + static_cast<std::uint32_t>(*text - '0');
    }
    if (text == start) return false;
    return *text++ == end;
  }
};

struct Hello {
  enum class Kind : std::uint32_t {
    kStart,   ///< From an agent, before the program's constructors.
    kFork,    ///< From an agent, in a new child or with less address space than before.
    kAttach,  ///< From an injected agent, on the socket that came with kAdopt.
    kFailed,  ///< From a process that runs untraced, at once or after any of those three.
    kCheck,
    kAdopt,  ///< With the socket on which the agent of `pid` will speak.
    kArm,    ///< Follows kAdopt, once `pid` is no longer ptraced.
    kDetach,
  };

  /// What a new program can do while it waits. Each includes the one before.
  enum class Help : std::uint32_t {
    kNone,
    kMapRegions,  ///< It has one thread, and no constructor has run.
    kWriteJumps,  ///< No seccomp filter could object to its making code writable.
  };

  std::uint32_t version = kProtocolVersion;
  Kind kind = Kind::kCheck;
  char token[EngineAddress::kPartSize] = {};
  std::int32_t pid = 0;  ///< Whom a client means.
  std::uint32_t shrink = 0;
  std::uint64_t info = 0;  ///< The address of the AgentInfo. /proc/self/mem comes along.
  Note note = {};          ///< The sender's program, and with kFailed its obstacle.
  Help help = Help::kNone;
  std::uint32_t reserved = 0;
};

/// A mapping of code, into which a new program's agent is to write the jumps itself.
struct OwnCode {
  static constexpr std::size_t kMaxRuns = 28;

  /// Pages that are sure to get jumps, counted from `address`.
  struct Run {
    std::uint32_t first;
    std::uint32_t count;
  };
  struct Jump {
    std::uint32_t offset;  ///< From `address`.
    std::uint8_t size;
    std::uint8_t bytes[7];
  };

  /// Whether an entry of /proc/PID/pagemap shows a page that nothing has written to.
  static bool is_pristine(std::uint64_t page) {
    constexpr std::uint64_t kPresentOrSwapped = std::uint64_t{3} << 62;
    constexpr std::uint64_t kOfFile = std::uint64_t{1} << 61;
    return (page & kPresentOrSwapped) == 0 || (page & kOfFile) != 0;
  }

  std::uint64_t address;
  std::uint64_t size;
  std::uint64_t arena_bytes;  ///< How much of the arena near it will be written.
  Run runs[kMaxRuns];
};

struct Reply {
  /// Values of `error` after which the agent goes on waiting.
  static constexpr std::int32_t kWait = -1;
  static constexpr std::int32_t kMapRegions = -2;  ///< It has the descriptors; the last has none.
  static constexpr std::int32_t kOpenCode = -3;    ///< See AgentInfo::open_code.
  static constexpr std::int32_t kWriteJumps = -4;  ///< See AgentInfo::owed.
  /// It has the last program's OwnCode. This one is likely to get the same, at another address.
  static constexpr std::int32_t kExpectCode = -5;
  /// The descriptors that admit an agent.
  enum : std::uint8_t { kControlFd, kDataFd, kLivenessFd, kNotesFd, kRecordsFd, kFdCount };

  std::uint32_t version = kProtocolVersion;
  std::int32_t error = 0;
  union {
    char message[248] = {};
    OwnCode code;  ///< With kOpenCode and kExpectCode.
  };
};

/// What keeps handlers from running, when it is in the gate; any greater value lets them.
inline constexpr std::uint32_t kGateWiped = 0;
inline constexpr std::uint32_t kGateClosed = 2;

/// What the engine reads from an agent's private memory. It outlasts forks and engines.
struct AgentInfo {
  static constexpr std::uint32_t kMaxArenas = 32;
  static constexpr std::uint64_t kArenaSize = std::uint64_t{16} << 20;
  /// The edition while a batch is written. The engine sets it, and then checks `starting`.
  /// An agent that gives up clears that, and then waits for the edition to change.
  static constexpr std::uint64_t kBeingWritten = 1;
  static constexpr std::uint32_t kMaxIfuncs = 2048;

  struct Arena {
    std::uint64_t address;
    std::uint64_t size;
  };
  struct Ifunc {
    std::uint64_t resolver;
    std::uint64_t choice;
  };
  struct Jumps {
    std::uint64_t count;
    std::uint64_t address;  ///< Of an array of OwnCode::Jump.
  };

  std::uint64_t gate;
  std::uint64_t entry;
  std::uint64_t hook_entry;
  std::uint64_t active_sites;  ///< The agent's pointer to Control::active.
  std::uint64_t loader_debug;  ///< The loader's `struct r_debug`.
  std::uint64_t ifuncs;        ///< An array of Ifunc.
  /// For each site, how far from it the counter is that the engine has raised, in 32 bits.
  std::uint64_t raised_counters;
  /// The engine's name for the state of the code. By it, a forked child is known to be as its
  /// parent is.
  std::uint64_t edition;
  /// Set while a new program waits for the engine, and has run none of its own code.
  std::uint64_t starting;
  /// What the engine has left to the agent, once their trampolines are whole. The agent writes them
  /// before the program starts, whatever becomes of the engine, and then clears the count. No batch
  /// may be written while that is not 0, so the agent also sets it to keep batches away.
  Jumps owed;
  /// The address of the mapping that the agent has made writable, or 0. Nothing had written to it.
  std::uint64_t open_code;
  std::uint32_t ifunc_count;
  std::uint32_t arena_count;
  std::uint32_t detached;    ///< Set by the engine, so that children stay away.
  char run_name[68];         ///< The base name that the program was run by.
  Arena arenas[kMaxArenas];  ///< Executable memory near the modules, for trampolines.
};

}  // namespace utracefs::agent
