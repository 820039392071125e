#pragma once

#include <cstdint>
#include <optional>

#include "probes/arch/x86_64/registers.h"

namespace utracefs::agent {

/// The thread's state at a hit, as trampoline_entry.S lays it out on the stack.
struct HitFrame {
  static constexpr std::uint32_t kRegisterArguments = 6;
  static constexpr probes::Register kResult = probes::Register::kAx;

  std::uint64_t marker;         ///< Free for the handler's use.
  std::uint64_t registers[18];  ///< By probes::Register, up to the flags. A handler sets the ip.

  std::uint64_t& operator[](probes::Register which) { return registers[static_cast<int>(which)]; }
  std::uint64_t operator[](probes::Register which) const {
    return registers[static_cast<int>(which)];
  }
  std::uint64_t sp() const { return (*this)[probes::Register::kSp]; }
  std::uint64_t result() const { return (*this)[kResult]; }
  void set_ip(std::uint64_t ip) { (*this)[probes::Register::kIp] = ip; }

  /// Of integer argument `number`, from 1 to kRegisterArguments.
  static probes::Register argument_register(std::uint64_t number) {
    using enum probes::Register;
    static constexpr probes::Register kOrder[] = {kDi, kSi, kDx, kCx, kR8, kR9};
    return kOrder[number - 1];
  }
  /// From the stack pointer at a function's entry to one of its later arguments.
  static std::uint64_t argument_offset(std::uint64_t number) {
    return (number - kRegisterArguments) * 8;
  }
  std::uint64_t argument(std::uint64_t number) const { return (*this)[argument_register(number)]; }

  /// At a system call. Its arguments are counted from 1.
  long call_number() const { return static_cast<int>(result()); }
  std::uint64_t call_argument(std::uint64_t number) const {
    return number == 4 ? (*this)[probes::Register::kR10] : argument(number);
  }
  void set_result(long value) { (*this)[kResult] = static_cast<std::uint64_t>(value); }

  /// Whether the frame that a quick handler gets has this register.
  static bool is_saved_first(probes::Register which) {
    using enum probes::Register;
    return which <= kR9 && which != kBx && which != kBp && which != kSp;
  }

  /// What a register that the frame lacks always holds in a 64-bit program.
  static std::optional<std::uint64_t> fixed_value(probes::Register which) {
    if (which == probes::Register::kCs) return 0x33;
    if (which == probes::Register::kSs) return 0x2b;
    if (which == probes::Register::kOrigAx) return ~std::uint64_t{0};
    return std::nullopt;
  }

  /// At a function's entry.
  std::uint64_t return_address() const { return *reinterpret_cast<const std::uint64_t*>(sp()); }
  /// At a function's entry: tells the trampoline which stub to go through.
  void set_stub(std::uint64_t stub) const { reinterpret_cast<std::uint64_t*>(sp())[-1] = stub; }
};

/// What a handler tells trampoline_entry.S.
enum class Outcome : std::uint32_t {
  kGoOn,
  kThroughStub,
  kNotQuick,  ///< Nothing has been done. Save the other registers, and call the full handler.
};

/// What one return stub does. It never changes once the stub is in use.
struct StubRecord {
  static constexpr std::uint32_t kCount = 131072;
  static constexpr std::uint64_t kStubSize = 16;

  std::uint64_t body;
  std::uint64_t caller;          ///< The first return address that is not a stub's.
  std::uint64_t return_address;  ///< Another stub's, after a tail call.
  std::uint32_t site;
  std::uint16_t depth;
  std::uint16_t partial;  ///< Whether a probe has already counted the call as missed.
};

/// From where the agent returns into a trampoline to the displaced instructions.
inline constexpr std::uint64_t kTrampolineBodyOffset = 24;

}  // namespace utracefs::agent
