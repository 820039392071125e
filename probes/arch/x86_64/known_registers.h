#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "probes/abi/hook.h"

namespace utracefs::probes {

/// Which general registers hold constants at one instruction. At first none does.
class KnownRegisters {
 public:
  /// Moves past the instruction that `code` starts with.
  void step(std::span<const std::uint8_t> code);
  /// Keeps what also holds on another way to the instruction. Returns whether anything was lost.
  bool merge(const KnownRegisters& other);

  /// At a system call: its number, and its arguments, counted from 1.
  std::optional<std::uint64_t> call_number() const;
  std::optional<std::uint64_t> call_argument(std::size_t number) const;
  /// Whether the number was moved there from a register or is a likely constant. Code does that,
  /// and data seldom seems to.
  bool number_was_moved() const { return number_was_moved_; }

 private:
  std::array<std::optional<std::uint64_t>, 16> values_;  ///< By their encoding.
  bool number_was_moved_ = false;
};

/// The offset of the first bytes of `code` that could be a system call, or its size.
std::size_t find_system_call_bytes(std::span<const std::uint8_t> code);
inline constexpr std::size_t kSystemCallSize = 2;

/// The same for an instruction that sets the thread pointer with no system call.
std::size_t find_thread_pointer_write(std::span<const std::uint8_t> code);
inline constexpr std::size_t kThreadPointerWriteSize = 5;

/// Whether the system call that `code` starts with takes 64-bit numbers and arguments.
bool is_native_system_call(std::span<const std::uint8_t> code);

/// What the call could do unseen. Empty if the agent need not see it at all.
std::optional<agent::Hazards> hazards_of_call(const KnownRegisters& registers);

}  // namespace utracefs::probes
