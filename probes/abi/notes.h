#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

/// How agents tell the engine what is not traced.
namespace utracefs::agent {

/// Why a process, or a part of one, is not traced.
enum class Obstacle : std::uint32_t {
  kNone,
  // In the program.
  kStatic,
  kPrivileged,
  k32Bit,
  kOtherProcessor,
  kOtherLibc,
  kOldGlibc,
  kUnknownProgram,
  // In its surroundings.
  kAgentOutOfReach,
  kEngineOutOfReach,
  kFilter,
  kAddressLimit,
  kDataLimit,
  kStackLimit,
  kDescriptorLimit,
  kFullEnvironment,
  // In the joining.
  kForkedInHandler,
  kNoAnswer,
  kNoMemory,
  // In a process that is otherwise traced.
  kLateLibrary,
  kManyModules,
  kManyArenas,
  kManyIfuncs,
  kLateStart,
};

/// Whether it adds to Stats::untraced_children. A late start leaves nothing untraced afterwards.
constexpr bool is_counted(Obstacle obstacle) { return obstacle != Obstacle::kLateStart; }

struct Note {
  Obstacle obstacle = Obstacle::kNone;
  char file[124] = {};  ///< The program or the library. A long path loses its start.

  static Note of(Obstacle obstacle, std::string_view file) {
    Note note{obstacle};
    if (file.size() >= sizeof note.file) file.remove_prefix(file.size() - sizeof note.file + 1);
    for (std::size_t i = 0; i < file.size(); ++i) note.file[i] = file[i];
    return note;
  }
  bool operator==(const Note&) const = default;
};

/// A region that all targets of an engine write to, and that the engine distrusts. It is not a
/// target's own, since a note must outlast its writer and the writer's parent.
struct Notes {
  static constexpr std::uint64_t kCanary = 0x7365746f6e727475;
  static constexpr std::size_t kSlots = 96;
  static constexpr std::size_t kSize = 16384;
  /// A value of `awaited_since`: an agent has given up on the engine.
  static constexpr std::uint64_t kLongAgo = 1;

  /// The low bits of a slot's state. The rest is a ticket, which tells one use from the next.
  enum Phase : std::uint8_t {
    kFree,
    kWriting,
    kBeforeExec,  ///< True if the exec succeeds. If it fails, the writer frees the slot.
    kReady,
    kPhases,
  };

  struct Slot {
    Note note;
    std::int32_t pid;  ///< These two are in the writer's pid namespace.
    std::int32_t tid;
    char thread_name[16];  ///< Before the exec.
  };

  std::uint64_t canary;
  std::atomic<std::uint32_t> engine_pid;
  /// A futex that moves when a target's loader waits for the engine, which may be asleep.
  std::atomic<std::uint32_t> doorbell;
  /// When, in milliseconds, an agent was sent to an engine that has heard from no agent since, or
  /// 0.
  std::atomic<std::uint64_t> awaited_since;
  /// Counts every note, also one that repeats a slot's. The engine takes what is here.
  std::atomic<std::int64_t> count;
  std::atomic<std::int32_t> without_slot;
  std::atomic<std::uint32_t> tickets;
  std::atomic<std::uint32_t> states[kSlots];
  Slot slots[kSlots];
};
static_assert(sizeof(Notes) <= Notes::kSize);

}  // namespace utracefs::agent
