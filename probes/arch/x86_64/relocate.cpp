#include "probes/arch/x86_64/relocate.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "probes/arch/x86_64/instruction.h"

namespace utracefs::probes {
namespace {

/// Writes the stand-ins of instructions. None of them changes a flag or a register that its
/// original does not, nor the stack above what its original pushes.
class Relocator {
 public:
  Relocator(RelocatedCode& code, RemoteAddress start)
      : bytes_(code.bytes), links_(code.links), start_(start) {}

  Result<void> add(const Instruction& instruction, std::span<const std::uint8_t> original,
                   RemoteAddress from) {
    switch (instruction.kind) {
      case Instruction::Kind::kJump:
        jump(instruction.target(from));
        return {};
      case Instruction::Kind::kConditionalJump:
        conditional_jump(instruction.opcode & 0x0f, instruction.target(from));
        return {};
      case Instruction::Kind::kCountedJump:
        jump_if(original.first(original.size() - 1), instruction.target(from));
        return {};
      case Instruction::Kind::kCall:
        call(from + instruction.length, [&] { jump(instruction.target(from)); });
        return {};
      case Instruction::Kind::kIndirectCall:
        return indirect_call(instruction, original, from);
      case Instruction::Kind::kImmovable:
        return Error{EINVAL, fmt::format("the instruction at {:#x} cannot be moved", from.value),
                     Cause::kUnsafeSite};
      default:
        return copy(instruction, original, from);
    }
  }

  void jump(RemoteAddress target) {
    if (const auto distance = distance_to(target, 5)) {
      emit({0xe9});
      emit_link(*distance, Link::Kind::kToModule);
    } else {
      emit({0xff, 0x25, 0, 0, 0, 0});  // jmp *0(%rip)
      emit_link(target.value, Link::Kind::kInModule);
    }
  }

 private:
  /// From the end of an instruction of `length` bytes that would be emitted next.
  std::optional<std::int32_t> distance_to(RemoteAddress target, std::size_t length) const {
    const auto distance = static_cast<std::int64_t>(target - (start_ + bytes_.size() + length));
    if (!std::in_range<std::int32_t>(distance)) return std::nullopt;
    return static_cast<std::int32_t>(distance);
  }

  void emit(std::initializer_list<std::uint8_t> code) { emit_bytes(code); }
  void emit_bytes(std::span<const std::uint8_t> code) {
    for (const std::uint8_t byte : code) bytes_.push_back(byte);
  }
  template <typename T>
  void emit_link(T value, Link::Kind kind) {
    links_.push_back({static_cast<std::uint16_t>(bytes_.size()), kind});
    emit_bytes({reinterpret_cast<const std::uint8_t*>(&value), sizeof value});
  }

  Result<void> copy(const Instruction& instruction, std::span<const std::uint8_t> original,
                    RemoteAddress from) {
    const std::size_t operand = bytes_.size() + instruction.relative_operand_offset;
    const auto distance = distance_to(instruction.target(from), instruction.length);
    emit_bytes(original);
    if (instruction.relative_operand_offset == 0) return {};
    if (!distance) {
      return Error{ERANGE, fmt::format("the operand of the instruction at {:#x} is more than 2 GB "
                                       "from its trampoline",
                                       from.value)};
    }
    std::memcpy(&bytes_[operand], &*distance, sizeof *distance);
    links_.push_back({static_cast<std::uint16_t>(operand), Link::Kind::kToModule});
    return {};
  }

  void conditional_jump(int condition, RemoteAddress target) {
    if (const auto distance = distance_to(target, 6)) {
      emit({0x0f, static_cast<std::uint8_t>(0x80 | condition)});
      emit_link(*distance, Link::Kind::kToModule);
    } else {
      const auto opcode = static_cast<std::uint8_t>(0x70 | condition);
      jump_if({&opcode, 1}, target);
    }
  }

  /// `branch` is a short branch without its displacement.
  void jump_if(std::span<const std::uint8_t> branch, RemoteAddress target) {
    emit_bytes(branch);
    emit({2, 0xeb, 0});  // If it is not taken, hop over the jump.
    const std::size_t hop = bytes_.size();
    jump(target);
    bytes_[hop - 1] = static_cast<std::uint8_t>(bytes_.size() - hop);
  }

  template <typename EmitJump>
  void call(RemoteAddress return_address, EmitJump emit_jump) {
    emit({0xff, 0x35, 0, 0, 0, 0});  // push the word after the jump
    const std::size_t pushed = bytes_.size();
    emit_jump();
    bytes_[pushed - 4] = static_cast<std::uint8_t>(bytes_.size() - pushed);
    emit_link(return_address.value, Link::Kind::kInModule);
  }

  /// The operand may depend on the stack pointer, so it is read first, and parked in what will be
  /// the callee's red zone.
  Result<void> indirect_call(const Instruction& instruction, std::span<const std::uint8_t> original,
                             RemoteAddress from) {
    const std::size_t modrm = bytes_.size() + instruction.modrm_offset;
    UTRACEFS_TRY(copy(instruction, original, from));
    bytes_[modrm] |= 0x20;           // call, ff /2, becomes push, ff /6
    emit({0x8f, 0x44, 0x24, 0xf0});  // pop -16(%rsp)
    call(from + instruction.length, [&] { emit({0xff, 0x64, 0x24, 0xf8}); });  // jmp *-8(%rsp)
    return {};
  }

  std::vector<std::uint8_t>& bytes_;
  std::vector<Link>& links_;
  RemoteAddress start_;
};

}  // namespace

Result<RelocatedCode> relocate(std::span<const std::uint8_t> code, RemoteAddress from,
                               RemoteAddress to, Gaps gaps) {
  RelocatedCode result;
  Relocator relocator(result, to);
  bool goes_on = true;
  for (std::size_t offset = 0; offset < code.size();) {
    const auto instruction = decode_instruction(code.subspan(offset));
    if (!instruction) {
      return Error{EILSEQ, fmt::format("no whole instruction at {:#x}", from.value + offset),
                   Cause::kNotInstructionBoundary};
    }
    result.origins.push_back(
        {static_cast<std::uint16_t>(offset), static_cast<std::uint16_t>(result.bytes.size())});
    if (gaps.is_before(offset)) result.bytes.resize(result.bytes.size() + gaps.size);
    UTRACEFS_TRY(
        relocator.add(*instruction, code.subspan(offset, instruction->length), from + offset));
    goes_on = !instruction->ends_flow() && !instruction->is_call();
    offset += instruction->length;
  }
  result.exit = result.bytes.size();
  if (goes_on) relocator.jump(from + code.size());
  return result;
}

}  // namespace utracefs::probes
