#include "probes/arch/x86_64/known_registers.h"

#include <Zydis/Decoder.h>
#include <Zydis/Register.h>
#include <linux/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

namespace utracefs::probes {
namespace {

constexpr std::size_t kNumberRegister = 0;
constexpr std::uint64_t kNoCall = 1024;  ///< No system call has so high a number.
constexpr std::array<std::size_t, 6> kCallArgumentRegisters = {7, 6, 2, 10, 8, 9};
constexpr std::array<std::size_t, 9> kCallerSavedRegisters = {0, 1, 2, 6, 7, 8, 9, 10, 11};

/// The encoding of the general register that the operand is, or is part of.
std::optional<std::size_t> general_register(const ZydisDecodedOperand& operand) {
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return std::nullopt;
  const ZydisRegister whole =
      ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return std::nullopt;
  return static_cast<std::size_t>(whole - ZYDIS_REGISTER_RAX);
}

std::size_t find_pair(std::span<const std::uint8_t> code, std::uint8_t first, std::uint8_t second) {
  const std::uint8_t pair[] = {first, second};
  const void* const found = code.empty() ? nullptr : memmem(code.data(), code.size(), pair, 2);
  if (found == nullptr) return code.size();
  return static_cast<std::size_t>(static_cast<const std::uint8_t*>(found) - code.data());
}

std::optional<agent::Hazards> hazards_of_prctl(std::optional<std::uint64_t> option) {
  switch (option.value_or(PR_SET_SECCOMP)) {
    case PR_SET_SECCOMP:
    case PR_SET_TSC:
    case PR_SET_SYSCALL_USER_DISPATCH:
      return agent::kForbidsCalls;
    case PR_SET_NAME:
      return agent::kNoHazard;
    default:
      return std::nullopt;
  }
}

}  // namespace

void KnownRegisters::step(std::span<const std::uint8_t> code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands))) {
    *this = {};
    return;
  }
  const bool moves = decoded.mnemonic == ZYDIS_MNEMONIC_MOV;
  std::optional<std::uint64_t> result;
  if (moves && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    result = operands[1].imm.value.u;
  } else if (moves || decoded.mnemonic == ZYDIS_MNEMONIC_XOR) {
    const auto source = general_register(operands[1]);
    if (source && moves) result = values_[*source];
    if (source && !moves && source == general_register(operands[0])) result = 0;
  }
  if (decoded.operand_width < 32) result.reset();
  if (result && decoded.operand_width == 32) *result &= 0xffffffff;

  const auto set = [&](std::size_t which, std::optional<std::uint64_t> value) {
    values_[which] = value;
    if (which != kNumberRegister) return;
    number_was_moved_ = decoded.operand_width >= 32 &&
                        (moves || decoded.mnemonic == ZYDIS_MNEMONIC_MOVSXD) &&
                        (general_register(operands[1]) || value.value_or(kNoCall) < kNoCall);
  };
  for (const ZydisDecodedOperand& operand : std::span(operands, decoded.operand_count)) {
    const auto written = general_register(operand);
    if (written && (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) set(*written, result);
  }
  if (decoded.mnemonic == ZYDIS_MNEMONIC_CALL) {
    for (const std::size_t which : kCallerSavedRegisters) set(which, std::nullopt);
  } else if (decoded.mnemonic == ZYDIS_MNEMONIC_SYSCALL || decoded.mnemonic == ZYDIS_MNEMONIC_INT) {
    set(kNumberRegister, std::nullopt);
  }
}

bool KnownRegisters::merge(const KnownRegisters& other) {
  bool lost = false;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (!values_[i] || values_[i] == other.values_[i]) continue;
    values_[i].reset();
    lost = true;
  }
  number_was_moved_ = number_was_moved_ || other.number_was_moved_;
  return lost;
}

std::optional<std::uint64_t> KnownRegisters::call_number() const {
  return values_[kNumberRegister];
}

std::optional<std::uint64_t> KnownRegisters::call_argument(std::size_t number) const {
  return values_[kCallArgumentRegisters[number - 1]];
}

std::size_t find_system_call_bytes(std::span<const std::uint8_t> code) {
  const std::size_t native = find_pair(code, 0x0f, 0x05);
  return std::min(native, find_pair(code.first(native), 0xcd, 0x80));
}

std::size_t find_thread_pointer_write(std::span<const std::uint8_t> code) {
  // wrfsbase is f3, a REX prefix with W, 0f ae, and one of d0 to d7.
  for (std::size_t at = 2; at < code.size(); ++at) {
    at += find_pair(code.subspan(at), 0x0f, 0xae);
    if (at + 2 < code.size() && code[at - 2] == 0xf3 && code[at - 1] >> 3 == 0x48 >> 3 &&
        code[at + 2] >> 3 == 0xd0 >> 3) {
      return at - 2;
    }
  }
  return code.size();
}

bool is_native_system_call(std::span<const std::uint8_t> code) {
  return code.size() >= kSystemCallSize && code[0] == 0x0f && code[1] == 0x05;
}

std::optional<agent::Hazards> hazards_of_call(const KnownRegisters& registers) {
  if (!registers.call_number()) return agent::kEveryHazard;
  switch (*registers.call_number()) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_brk:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_madvise:
    case SYS_process_madvise:
    case SYS_shmat:
    case SYS_userfaultfd:
    case SYS_io_uring_setup:
    case SYS_io_uring_enter:
      return agent::kTakesMemory;
    case SYS_ioctl:
      // libc has many with constant requests, such as tcgetattr. See agent/memory_calls.cpp.
      if (const auto request = registers.call_argument(2); request && *request >> 8 != 0xaa) break;
      return agent::kTakesMemory;
    case SYS_seccomp:
      return agent::kForbidsCalls;
    case SYS_prctl:
      return hazards_of_prctl(registers.call_argument(1));
    case SYS_clone:
    case SYS_clone3:
    case SYS_arch_prctl:
      return agent::kSharesState;
    case SYS_prlimit64:
      if (registers.call_argument(3) == 0U) break;
      return agent::kNoHazard;
    case SYS_setrlimit:
    case SYS_mlockall:
    case SYS_fork:
    case SYS_vfork:
    case SYS_execve:
    case SYS_execveat:
      return agent::kNoHazard;
    default:
      break;
  }
  return std::nullopt;
}

}  // namespace utracefs::probes
