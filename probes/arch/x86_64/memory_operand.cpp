#include "probes/arch/x86_64/memory_operand.h"

#include <Zydis/Decoder.h>

#include <algorithm>
#include <array>

namespace utracefs::probes {

bool may_change_its_operand(std::span<const std::uint8_t> code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  if (ZYAN_FAILED(
          ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands.data()))) {
    return true;
  }
  const auto is_changed = [](const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  };
  return decoded.mnemonic == ZYDIS_MNEMONIC_LEA ||
         std::any_of(operands.begin(), operands.begin() + decoded.operand_count_visible,
                     is_changed);
}

}  // namespace utracefs::probes
