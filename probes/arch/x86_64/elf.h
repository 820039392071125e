#pragma once

#include <elf.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "probes/arch/x86_64/registers.h"

namespace utracefs::probes::elf_machine {

inline constexpr std::uint16_t kNumber = EM_X86_64;
inline constexpr std::string_view kName = "x86-64";

inline constexpr std::uint32_t kRelative = R_X86_64_RELATIVE;
inline constexpr std::uint32_t kIfuncRelative = R_X86_64_IRELATIVE;
inline constexpr std::uint32_t kAbsolute = R_X86_64_64;
inline constexpr std::uint32_t kGlobalData = R_X86_64_GLOB_DAT;
inline constexpr std::uint32_t kJumpSlot = R_X86_64_JUMP_SLOT;

/// What a caller's frame can depend on, and so what an unwinder recovers.
inline constexpr std::array kRecoveredRegisters = {Register::kBx,  Register::kBp,  Register::kSp,
                                                   Register::kR12, Register::kR13, Register::kR14,
                                                   Register::kR15, Register::kIp};

}  // namespace utracefs::probes::elf_machine
