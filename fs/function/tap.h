#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "fs/function/call_follower.h"
#include "fs/function/entry_listener.h"
#include "probes/probe.h"

namespace utracefs::fs {

/// The probes on one function, which all tracers share, and those who get their hits.
struct Tap {
  enum class Kind : std::uint8_t {
    kCalls,     ///< The entry and the return, for CallFollowers.
    kLandmark,  ///< The entry, for all CallFollowers. Those that trace it see a call of no length.
    kEntries,   ///< The entry with its caller, for EntryListeners.
  };

  /// One who gets the hits: either pointer is null.
  struct User {
    std::shared_ptr<CallFollower> follower;
    std::shared_ptr<EntryListener> listener;
    std::uint32_t flags = 0;  ///< For CallFollower::subscribe, and on the drain what it returned.
    bool traces = true;       ///< False for a command, and for a landmark that is only watched.
    bool needs_stack = false;

    friend bool operator==(const User&, const User&) = default;
  };

  /// What has happened since the budget last looked.
  struct Load {
    std::uint64_t hits = 0;
    std::uint64_t hits_with_stack = 0;
    std::uint64_t timed_calls = 0;
    std::uint64_t time = 0;
  };

  /// What its users need of its probes, which cannot change once they are registered.
  struct Needs {
    bool counts = false;    ///< Some user traces it.
    bool cpu_time = false;  ///< For `nosleep-time`.

    friend bool operator==(const Needs&, const Needs&) = default;
  };

  Tap(std::shared_ptr<const Function> of, Kind as, Needs with, std::optional<std::uint16_t> in_sums)
      : function(std::move(of)), kind(as), needs(with), number(in_sums) {}

  /// The probes to register, any return probe first.
  std::vector<probes::ProbeSpec> probes();
  /// Null if the cookie is not a tap's.
  static Tap* of(void* cookie) {
    const auto bits = reinterpret_cast<std::uintptr_t>(cookie);
    return (bits & kIsTap) != 0 ? reinterpret_cast<Tap*>(bits & ~(kIsTap | kIsReturn)) : nullptr;
  }
  static bool is_return(void* cookie) {
    return (reinterpret_cast<std::uintptr_t>(cookie) & kIsReturn) != 0;
  }

  const std::shared_ptr<const Function> function;
  const Kind kind;
  const Needs needs;
  /// What the targets' sums call the function. Without one, its hits are always recorded.
  const std::optional<std::uint16_t> number;

  // Under the DrainLock.
  std::vector<User> users;
  std::uint64_t calls = 0;
  Load load;

 private:
  static constexpr std::uintptr_t kIsTap = 1;
  static constexpr std::uintptr_t kIsReturn = 2;
};

}  // namespace utracefs::fs
