#include "probes/arch/x86_64/instruction.h"

#include <Zydis/Decoder.h>

#include <array>

namespace utracefs::probes {
namespace {

using InstructionKind = Instruction::Kind;

constexpr unsigned kEncodedSp = 4;
constexpr unsigned kEncodedBp = 5;
constexpr unsigned kRegisterMode = 3;

ZydisDecoder make_minimal_decoder() {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
  return decoder;
}

bool has_modrm(const ZydisDecodedInstruction& decoded) {
  return (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0;
}

Register register_by_encoding(unsigned low_bits, unsigned extension) {
  using enum Register;
  static constexpr std::array kByEncoding = {kAx, kCx, kDx,  kBx,  kSp,  kBp,  kSi,  kDi,
                                             kR8, kR9, kR10, kR11, kR12, kR13, kR14, kR15};
  return kByEncoding[low_bits + extension * 8];
}

struct RegisterOperands {
  std::optional<Register> destination;
  std::optional<Register> source;
};

/// Those of a 64-bit move, lea or sum, which the decoder's fast mode leaves out.
RegisterOperands register_operands(const ZydisDecodedInstruction& decoded) {
  const auto& raw = decoded.raw;
  if (!has_modrm(decoded) || decoded.opcode_map != ZYDIS_OPCODE_MAP_DEFAULT || raw.rex.W == 0) {
    return {};
  }
  std::optional<Register> rm;
  if (raw.modrm.mod == kRegisterMode) rm = register_by_encoding(raw.modrm.rm, raw.rex.B);
  if (raw.imm[0].size != 0) return {rm, std::nullopt};
  const Register reg = register_by_encoding(raw.modrm.reg, raw.rex.R);
  const bool towards_reg = decoded.mnemonic == ZYDIS_MNEMONIC_LEA || (decoded.opcode & 2) != 0;
  return towards_reg ? RegisterOperands{reg, rm} : RegisterOperands{rm, reg};
}

bool writes_stack_pointer(const ZydisDecodedInstruction& decoded) {
  return register_operands(decoded).destination == Register::kSp;
}

InstructionKind classify_move(const ZydisDecodedInstruction& decoded) {
  const auto [destination, source] = register_operands(decoded);
  if (destination == Register::kSp) return InstructionKind::kSetStack;
  if (source != Register::kSp || !destination) return InstructionKind::kPlain;
  return decoded.mnemonic == ZYDIS_MNEMONIC_XCHG ? InstructionKind::kSetStack
                                                 : InstructionKind::kSaveStack;
}

InstructionKind classify_branch(const ZydisDecodedInstruction& decoded, InstructionKind direct,
                                InstructionKind indirect) {
  if (!has_modrm(decoded)) return direct;
  const bool is_far = decoded.raw.modrm.reg % 2 != 0;
  return is_far ? InstructionKind::kImmovable : indirect;
}

InstructionKind classify_instruction(const ZydisDecodedInstruction& decoded) {
  using enum Instruction::Kind;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
      // Other encodings that do nothing today are reserved for new instructions.
      return decoded.opcode == 0x90 || decoded.opcode == 0x1f ? kNop : kPlain;
    case ZYDIS_MNEMONIC_ENDBR64:
      return kBranchTarget;
    case ZYDIS_MNEMONIC_PUSH:
      return (decoded.opcode & 0xf8) == 0x50 && decoded.raw.prefix_count == decoded.raw.rex.B
                 ? kPushRegister
                 : kPush;
    case ZYDIS_MNEMONIC_PUSHFQ:
      return kPush;
    case ZYDIS_MNEMONIC_POP:
      return kPop;
    case ZYDIS_MNEMONIC_LEA:
      return writes_stack_pointer(decoded) ? kAdjustStack : kLoadAddress;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_XCHG:
      return classify_move(decoded);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_AND:
      return writes_stack_pointer(decoded) ? kAdjustStack : kPlain;
    case ZYDIS_MNEMONIC_JMP:
      return classify_branch(decoded, kJump, kIndirectJump);
    case ZYDIS_MNEMONIC_CALL:
      return classify_branch(decoded, kCall, kIndirectCall);
    case ZYDIS_MNEMONIC_RET:
      return decoded.opcode == 0xc3 || decoded.opcode == 0xc2 ? kReturn : kImmovable;
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE:
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
      return kCountedJump;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
      return kSystemCall;
    case ZYDIS_MNEMONIC_INT3:
      return kBreakpoint;
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
      return kTrap;
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
      return kImmovable;
    default:
      return decoded.raw.imm[0].is_relative != 0 ? kConditionalJump : kPlain;
  }
}

bool has_legacy_prefix(const ZydisDecodedInstruction& decoded, std::uint8_t prefix) {
  for (std::size_t i = 0; i < decoded.raw.prefix_count; ++i) {
    if (decoded.raw.prefixes[i].value == prefix) return true;
  }
  return false;
}

std::optional<Register> plain_base_register(const ZydisDecodedInstruction& decoded) {
  const auto& raw = decoded.raw;
  // `lock or $0, (%rsp)` is a fence, which cares nothing for what is there.
  if (decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || has_legacy_prefix(decoded, 0xf0)) {
    return std::nullopt;
  }
  unsigned base = raw.modrm.rm;
  if (base == kEncodedSp) {
    const bool indexed = raw.sib.index != kEncodedSp || raw.rex.X != 0;
    if (indexed || (raw.modrm.mod == 0 && raw.sib.base == kEncodedBp)) return std::nullopt;
    base = raw.sib.base;
  }
  return register_by_encoding(base, raw.rex.B);
}

}  // namespace

std::optional<Instruction> decode_instruction(std::span<const std::uint8_t> code) {
  static const ZydisDecoder decoder = make_minimal_decoder();
  ZydisDecodedInstruction decoded;
  if (code.empty() || ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(),
                                                                code.size(), &decoded))) {
    return std::nullopt;
  }
  const auto& raw = decoded.raw;
  Instruction instruction;
  instruction.kind = classify_instruction(decoded);
  instruction.length = decoded.length;
  instruction.opcode = decoded.opcode;
  instruction.modrm_offset = raw.modrm.offset;
  if (instruction.kind == InstructionKind::kSetStack) {
    instruction.stack_copy = register_operands(decoded).source;
  } else if (instruction.kind == InstructionKind::kSaveStack) {
    instruction.stack_copy = register_operands(decoded).destination;
  }

  if (raw.imm[0].is_relative != 0) {
    instruction.has_branch_target = true;
    instruction.displacement = raw.imm[0].value.s;
  } else if (raw.imm[0].size >= 32) {
    instruction.immediate = raw.imm[0].value.u;
  }
  if (has_modrm(decoded) && raw.modrm.mod != kRegisterMode &&
      instruction.kind != InstructionKind::kNop) {
    instruction.displacement = raw.disp.value;
    if (raw.modrm.mod == 0 && raw.modrm.rm == kEncodedBp) {
      instruction.relative_operand_offset = raw.disp.offset;
      if (decoded.address_width != 64) instruction.kind = InstructionKind::kImmovable;
    } else {
      instruction.base = plain_base_register(decoded);
    }
  }
  // Intel and AMD disagree on what a branch with a 16-bit operand does, and on its length.
  if ((instruction.has_branch_target || instruction.is_call() || instruction.ends_flow()) &&
      has_legacy_prefix(decoded, 0x66) && raw.rex.W == 0) {
    instruction.kind = InstructionKind::kImmovable;
  }
  return instruction;
}

}  // namespace utracefs::probes
