#pragma once

#include <string_view>

#include "probes/abi/protocol.h"
#include "probes/agent/patience.h"

#pragma GCC visibility push(hidden)

/// The variables that bring the agent into a new program.
///
/// `utracefs run` sets LD_PRELOAD and UTRACEFS_ADDRESS, which the program sees and passes on. Where
/// an environment lacks them, an agent appends two entries at exec, and the next agent removes
/// them.
namespace utracefs::agent {

/// What a new agent is told.
struct Invitation {
  EngineAddress address;
  Patience::Mood mood;
};

/// Reads the environment that the program has started with, and removes appended entries from it.
/// Returns whether there is an invitation.
bool take_invitation(char** environment, Invitation& invitation);

/// Tells whether the program's memory can be read, by one system call for each page.
class PointerCheck {
 public:
  /// For pointers that the kernel has just followed.
  struct Trusting {};

  PointerCheck() = default;
  explicit PointerCheck(Trusting /*tag*/) : trusting_(true) {}

  bool can_read(const void* address);
  bool can_read_text(const char* text);

 private:
  static constexpr std::size_t kRemembered = 8;

  bool trusting_ = false;
  std::size_t checks_ = 0;
  std::uint64_t pages_[kRemembered] = {};
};

/// The environment that a program has given to exec.
class GivenEnvironment {
 public:
  GivenEnvironment(char* const* entries, PointerCheck& check);

  /// If not, the exec is sure to fail.
  bool is_readable() const { return readable_; }
  /// The item of LD_PRELOAD that names an agent, or nothing.
  std::string_view agent() const { return agent_; }
  /// The value of UTRACEFS_ADDRESS, or null.
  const char* address() const { return address_; }
  /// The loader will print the program's libraries, as for ldd, and not run it.
  bool only_lists_libraries() const { return only_lists_; }

  /// These build a new environment in `room`, which has the size that room_for gives.
  std::size_t room_for(std::string_view agent) const;
  char* const* without_agent(void* room) const;
  char* const* with_agent(void* room, std::string_view agent, const Invitation& invitation) const;

 private:
  char* const* entries_;
  std::size_t count_ = 0;
  bool readable_ = false;
  bool only_lists_ = false;
  const char* preload_entry_ = nullptr;
  std::string_view preload_;
  std::string_view agent_;
  const char* address_ = nullptr;
};

}  // namespace utracefs::agent

#pragma GCC visibility pop
