#pragma once

#include <cstdint>

namespace utracefs::agent {

/// The permanent patches by which the agent learns what the program is about to do.
enum class Hook : std::uint8_t {
  kNone,
  kLoaderState,
  kLoaderCall,
  kAfterVfork,
  /// These two run after the displaced instructions, which end at a system call.
  kSystemCall,
  kLibcSystemCall,  ///< libc chose the call's number, and so wrote whatever clone3 is given.
  /// No site has this one. It follows a system call that was answered with CallAction::kFollow.
  kAfterClone,
};

/// A hook's trampoline passes its kind above the site's index.
inline constexpr int kHookShift = 24;

constexpr bool precedes_system_call(Hook hook) {
  return hook == Hook::kSystemCall || hook == Hook::kLibcSystemCall;
}

/// What a hook's trampoline does about the system call that comes next.
enum class CallAction : std::uint32_t {
  kMake,    ///< Goes back to the program's own instruction.
  kSkip,    ///< The agent has set the result.
  kFollow,  ///< Makes the call itself, and then runs Hook::kAfterClone on whichever stack it is on.
};

/// How system calls that no hook sees could make a hit harmful. A set of bits.
using Hazards = std::uint8_t;
inline constexpr Hazards kNoHazard = 0;
inline constexpr Hazards kTakesMemory = 1;   ///< Readable memory may become unreadable.
inline constexpr Hazards kForbidsCalls = 2;  ///< System calls or the TSC may become fatal.
inline constexpr Hazards kSharesState = 4;   ///< Two tasks may run with one thread's state.
inline constexpr Hazards kEveryHazard = kTakesMemory | kForbidsCalls | kSharesState;

}  // namespace utracefs::agent
