#include "probes/arch/x86_64/moves.h"

#include <Zydis/Zydis.h>

#include <algorithm>

namespace utracefs::probes {
namespace {

using MovedFrom = Moves::Byte::From;

/// Where a realigned stack is taken to be. Its true place is unknown, but its slots keep theirs.
constexpr std::int64_t kRealignedStack = -(std::int64_t{1} << 40);

std::optional<Register> enclosing_general(ZydisRegister reg) {
  using enum Register;
  static constexpr std::array kInOrder = {kAx, kCx, kDx,  kBx,  kSp,  kBp,  kSi,  kDi,
                                          kR8, kR9, kR10, kR11, kR12, kR13, kR14, kR15};
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return std::nullopt;
  return kInOrder[whole - ZYDIS_REGISTER_RAX];
}

Moves::Bytes stack_pointer_plus(std::int64_t offset) {
  Moves::Bytes bytes;
  std::fill_n(bytes.begin(), 8, Moves::Byte{MovedFrom::kStackPointer, 0, offset});
  return bytes;
}

/// Applies instructions to a Moves.
class Mover {
 public:
  explicit Mover(Moves& moves) : moves_(moves) {}

  /// Returns false if the instruction's effect cannot be followed.
  bool apply(const ZydisDecodedInstruction& instruction, const ZydisDecodedOperand* operands) {
    const std::span all(operands, instruction.operand_count);
    if (instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE ||
        instruction.meta.category == ZYDIS_CATEGORY_STRINGOP ||
        instruction.meta.category == ZYDIS_CATEGORY_SYSCALL) {
      return false;
    }
    if (instruction.mnemonic == ZYDIS_MNEMONIC_PUSH) return push(all[0]);
    if (instruction.operand_count_visible == 2) {
      if (const auto result = result_of(instruction.mnemonic, all[0], all[1])) {
        return write(all[0], *result);
      }
    }
    return std::ranges::all_of(all, [this](const ZydisDecodedOperand& operand) {
      return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0 || write(operand, {});
    });
  }

 private:
  std::optional<Moves::Bytes> result_of(ZydisMnemonic mnemonic, const ZydisDecodedOperand& to,
                                        const ZydisDecodedOperand& from) {
    switch (mnemonic) {
      case ZYDIS_MNEMONIC_MOV:
      case ZYDIS_MNEMONIC_MOVZX:
      case ZYDIS_MNEMONIC_MOVSX:
      case ZYDIS_MNEMONIC_MOVSXD:
      case ZYDIS_MNEMONIC_MOVD:
      case ZYDIS_MNEMONIC_MOVQ:
      case ZYDIS_MNEMONIC_MOVSS:
      case ZYDIS_MNEMONIC_MOVSD:
      case ZYDIS_MNEMONIC_MOVLPD:
      case ZYDIS_MNEMONIC_MOVLPS:
      case ZYDIS_MNEMONIC_MOVAPS:
      case ZYDIS_MNEMONIC_MOVAPD:
      case ZYDIS_MNEMONIC_MOVUPS:
      case ZYDIS_MNEMONIC_MOVDQA:
      case ZYDIS_MNEMONIC_VMOVD:
      case ZYDIS_MNEMONIC_VMOVQ:
      case ZYDIS_MNEMONIC_VMOVSS:
      case ZYDIS_MNEMONIC_VMOVSD:
      case ZYDIS_MNEMONIC_VMOVLPD:
      case ZYDIS_MNEMONIC_VMOVAPS:
      case ZYDIS_MNEMONIC_VMOVUPS:
        return read(from);
      case ZYDIS_MNEMONIC_LEA:
        if (const auto offset = slot_of(from)) return stack_pointer_plus(*offset);
        return std::nullopt;
      case ZYDIS_MNEMONIC_ADD:
      case ZYDIS_MNEMONIC_SUB:
      case ZYDIS_MNEMONIC_AND:
        if (to.type != ZYDIS_OPERAND_TYPE_REGISTER || from.type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
          return std::nullopt;
        }
        return with_immediate(mnemonic, to, from.imm.value.s);
      default:
        return std::nullopt;
    }
  }

  std::optional<Moves::Bytes> with_immediate(ZydisMnemonic mnemonic, const ZydisDecodedOperand& to,
                                             std::int64_t immediate) {
    const bool is_and = mnemonic == ZYDIS_MNEMONIC_AND;
    // Clang does this to a bool argument, which is 0 or 1 already.
    if (is_and && immediate == 1 && to.size == 8 && moves_.start == Moves::Start::kEntry) {
      return read(to);
    }
    const auto reg = enclosing_general(to.reg.value);
    const auto offset = reg && to.size == 64 ? moves_.stack_offset(*reg) : std::nullopt;
    if (!offset || (is_and && moves_.start != Moves::Start::kEntry)) return std::nullopt;
    if (is_and) return stack_pointer_plus(*offset + kRealignedStack);
    return stack_pointer_plus(*offset + (mnemonic == ZYDIS_MNEMONIC_ADD ? immediate : -immediate));
  }

  bool push(const ZydisDecodedOperand& operand) {
    const auto top = moves_.stack_offset(Register::kSp);
    if (!top) return false;
    store(*top - 8, read(operand), 8);
    moves_.general[static_cast<int>(Register::kSp)] = stack_pointer_plus(*top - 8);
    return true;
  }

  std::optional<std::int64_t> slot_of(const ZydisDecodedOperand& memory) const {
    const auto base = enclosing_general(memory.mem.base);
    const auto offset = base ? moves_.stack_offset(*base) : std::nullopt;
    if (!offset || memory.mem.index != ZYDIS_REGISTER_NONE) return std::nullopt;
    return *offset + memory.mem.disp.value;
  }

  Moves::Bytes* bytes_of(ZydisRegister reg) {
    if (const auto general = enclosing_general(reg)) {
      return &moves_.general[static_cast<int>(*general)];
    }
    const unsigned vector =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) - ZYDIS_REGISTER_ZMM0;
    return vector < moves_.vectors.size() ? &moves_.vectors[vector] : nullptr;
  }

  static bool is_high_byte(ZydisRegister reg) {
    return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
  }

  Moves::Bytes read(const ZydisDecodedOperand& operand) {
    Moves::Bytes bytes;
    const int size = std::min<int>(operand.size / 8, bytes.size());
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER && !is_high_byte(operand.reg.value)) {
      if (const auto* held = bytes_of(operand.reg.value)) {
        std::copy_n(held->begin(), size, bytes.begin());
      }
    } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      const auto slot = slot_of(operand);
      for (int i = 0; slot && i < size; ++i) bytes[i] = moves_.stack_byte(*slot + i);
    }
    return bytes;
  }

  bool write(const ZydisDecodedOperand& operand, Moves::Bytes bytes) {
    const std::size_t size = operand.size / 8;
    if (size < bytes.size()) std::fill(bytes.begin() + size, bytes.end(), Moves::Byte{});
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      const auto slot = slot_of(operand);
      if (slot) store(*slot, bytes, size);
      return slot.has_value();
    }
    if (auto* held = bytes_of(operand.reg.value)) {
      *held = is_high_byte(operand.reg.value) ? Moves::Bytes{} : bytes;
    }
    return true;
  }

  void store(std::int64_t slot, const Moves::Bytes& bytes, std::size_t size) {
    moves_.writes_memory = true;
    for (std::size_t i = 0; i < size; ++i) {
      moves_.stack[slot + static_cast<std::int64_t>(i)] = i < 16 ? bytes[i] : Moves::Byte{};
    }
  }

  Moves& moves_;
};

}  // namespace

Moves::Moves(std::span<const std::uint8_t> code, Start from) : start(from) {
  for (std::size_t number = 0; number < general.size(); ++number) {
    const auto reg = static_cast<std::uint8_t>(number);
    const auto which = static_cast<Register>(reg);
    const bool is_callers =
        which == Register::kBx || which == Register::kBp || which >= Register::kR12;
    for (int i = 0; i < 16; ++i) {
      vectors[reg][i] = {MovedFrom::kVector, reg, i};
      if (i < 8 && (start != Start::kEntry || !is_callers)) {
        general[reg][i] = {MovedFrom::kRegister, reg, i};
      }
    }
  }
  general[static_cast<int>(Register::kSp)] = stack_pointer_plus(0);

  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  for (Mover mover(*this); !code.empty(); code = code.subspan(instruction.length)) {
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction, operands)) ||
        !mover.apply(instruction, operands)) {
      return;
    }
  }
  complete = true;
}

Moves::Byte Moves::stack_byte(std::int64_t offset) const {
  if (const auto written = stack.find(offset); written != stack.end()) return written->second;
  if (start == Start::kEntry && offset < 0) return {};
  return {MovedFrom::kStack, 0, offset};
}

std::optional<std::int64_t> Moves::stack_offset(Register reg) const {
  if (static_cast<std::size_t>(reg) >= general.size()) return std::nullopt;
  const Bytes& bytes = general[static_cast<std::size_t>(reg)];
  return bytes == stack_pointer_plus(bytes[0].at) ? std::optional(bytes[0].at) : std::nullopt;
}

}  // namespace utracefs::probes
