#include <bitset>

#include "probes/arch/patch.h"
#include "probes/code/analysis.h"

namespace utracefs::probes {
namespace {

/// Decodes each function, and the gaps between them, from start to end.
///
/// A gap may be padding, data, or code without a symbol or an unwind entry. Its branches are
/// respected, but prove nothing.
class Sweeper {
 public:
  explicit Sweeper(Analysis& analysis)
      : analysis_(analysis), facts_(analysis.facts), frames_(analysis.frames.entries()) {}

  void run() {
    auto function = facts_.functions.begin();
    for (const Range<ImageAddress>& section : analysis_.image.file().code_ranges()) {
      ImageAddress at = section.begin;
      flow_ = Flow::kEnded;
      for (; function != facts_.functions.end() && function->range.begin < section.end;
           ++function) {
        sweep({at, function->range.begin}, nullptr);
        enter(*function);
        sweep(function->range, &*function);
        at = function->range.end;
      }
      sweep({at, section.end}, nullptr);
    }
  }

 private:
  using Kind = Instruction::Kind;
  /// Whether the code so far falls into what follows.
  enum class Flow : std::uint8_t { kGoesOn, kEnded, kMayHaveEnded };

  void enter(Function& function) {
    const ImageAddress entry = function.range.begin;
    guessed_rule_ = {};
    stack_copies_.reset();
    function.called = rule_at(entry).just_called();

    // After a call that ends a function, the stack is in no state for another function to start.
    if (flow_ == Flow::kMayHaveEnded && function.called && in_frame_entry_) {
      if (last_end_ < entry) analysis_.fillers.push_back({last_end_, entry});
    } else if (flow_ == Flow::kGoesOn && last_function_ != nullptr) {
      analysis_.tail_calls.push_back({last_function_->range.begin, entry});
    }
    flow_ = Flow::kGoesOn;
    in_unproven_block_ = false;
    last_function_ = &function;
  }

  void sweep(Range<ImageAddress> range, Function* function) {
    const auto code = analysis_.image.code(range.begin);
    range.end = range.begin + std::min(range.size(), code.size());
    bool stops = false;
    for (ImageAddress at = range.begin; at < range.end;) {
      const auto instruction = decode_instruction(code.subspan(at - range.begin, range.end - at));
      if (!instruction ||
          (in_unproven_block_ && hides_code(*instruction, at, code[at - range.begin]))) {
        at = skip_data({at, range.end}, function);
        continue;
      }
      facts_.starts.insert(at);
      follow_flow(*instruction, at, function);
      note_references(*instruction, at, function);
      if (function != nullptr) watch_stack(*instruction, at, *function);
      stops = instruction->is_call() || instruction->kind == Kind::kTrap;
      at = at + instruction->length;
    }
    if (function != nullptr && flow_ == Flow::kGoesOn && stops && in_frame_entry_) {
      flow_ = Flow::kMayHaveEnded;
      last_end_ = range.end;
    }
  }

  /// Whether known code starts inside it. Old glibc jumps over a lock prefix on purpose.
  bool hides_code(const Instruction& instruction, ImageAddress at, std::uint8_t first_byte) const {
    return analysis_.reached.intersects(
        {at + (first_byte == 0xf0 ? 2 : 1), at + instruction.length});
  }

  /// Returns where to go on.
  ImageAddress skip_data(Range<ImageAddress> rest, Function* function) {
    flow_ = Flow::kEnded;
    if (function == nullptr) return rest.begin + 1;
    const ImageAddress next = analysis_.reached.first_in({rest.begin + 1, rest.end});
    analysis_.exclude({rest.begin, next}, "it is data, or an instruction that is not understood");
    function->has_hidden_entries = true;
    return next;
  }

  void follow_flow(const Instruction& instruction, ImageAddress at, const Function* function) {
    if (flow_ != Flow::kGoesOn && instruction.is_filler()) {
      if (flow_ == Flow::kMayHaveEnded) return;
      auto& fillers = analysis_.fillers;
      if (fillers.empty() || fillers.back().end != at) fillers.push_back({at, at});
      fillers.back().end = at + instruction.length;
      return;
    }
    if (flow_ != Flow::kGoesOn && function != nullptr) {
      analysis_.block_heads.push_back(at);
      in_unproven_block_ = !analysis_.reached.contains(at);
    }
    if (flow_ != Flow::kGoesOn) last_function_ = function;
    flow_ = instruction.ends_flow() ? Flow::kEnded : Flow::kGoesOn;
  }

  void note_references(const Instruction& instruction, ImageAddress at, Function* function) {
    const ImageAddress target = instruction.target(at);
    if (function != nullptr && instruction.kind == Kind::kIndirectJump) {
      if (instruction.relative_operand_offset == 0) {
        function->jumps_indirectly = true;
      } else {
        analysis_.tail_calls.push_back({function->range.begin, target});
      }
    }
    if (instruction.has_branch_target) {
      facts_.entered.insert(target);
      if (function == nullptr) return;
      analysis_.reached.insert(target);
      if (!instruction.is_call() && !function->range.contains(target)) {
        analysis_.tail_calls.push_back({function->range.begin, target});
      }
    } else if (instruction.relative_operand_offset != 0) {
      facts_.entered.insert(target);
      if (instruction.kind == Kind::kLoadAddress) {
        analysis_.address_taken.insert(target);
        if (function != nullptr) analysis_.named_by_lea.insert(target);
        analysis_.possible_tables.push_back(target);
      } else if (function != nullptr && facts_.extent.contains(target)) {
        analysis_.exclude({target, target + 8}, "the program reads or writes these bytes as data");
      }
    }
    if (fixed_address_ && facts_.extent.contains({instruction.immediate})) {
      analysis_.possible_pointers.push_back({instruction.immediate});
    }
  }

  void watch_stack(const Instruction& instruction, ImageAddress at, Function& function) {
    const Kind kind = instruction.kind;
    const bool moves_stack = kind == Kind::kPush || kind == Kind::kPushRegister ||
                             kind == Kind::kPop || kind == Kind::kSetStack ||
                             kind == Kind::kAdjustStack;
    if (kind == Kind::kSaveStack) {
      stack_copies_.set(static_cast<std::size_t>(*instruction.stack_copy));
    }
    if (!moves_stack && !instruction.base) return;
    const FrameRule rule = rule_at(at);
    if (moves_stack) guessed_rule_.base.reset();
    if (function.return_hazard != ReturnHazard::kNone) return;

    const bool accesses_slot =
        instruction.base && instruction.base == rule.base && kind != Kind::kLoadAddress &&
        kind != Kind::kAdjustStack &&
        static_cast<std::uint64_t>(instruction.displacement) == rule.offset - 8;
    if (accesses_slot || (kind == Kind::kPop && rule.just_called())) {
      function.return_hazard = ReturnHazard::kUsesReturnAddress;
    } else if (kind == Kind::kSetStack && (rule.base == Register::kSp || !in_frame_entry_) &&
               !restores_own_stack(instruction, function)) {
      function.return_hazard = ReturnHazard::kSwitchesStacks;
    }
  }

  /// Compilers keep a copy of the stack pointer in a register or in the frame. A cold part uses the
  /// copy that its function made.
  bool restores_own_stack(const Instruction& instruction, const Function& function) const {
    if (!instruction.stack_copy) return instruction.base == Register::kSp;
    return !function.called ||
           stack_copies_.test(static_cast<std::size_t>(*instruction.stack_copy));
  }

  /// Without an unwind entry, the rule is known only until the stack pointer first moves.
  const FrameRule& rule_at(ImageAddress at) {
    while (!frames_.empty() && frames_.front().range.end <= at) {
      frames_ = frames_.subspan(1);
      cursor_.reset();
    }
    in_frame_entry_ = !frames_.empty() && frames_.front().range.begin <= at;
    if (!in_frame_entry_) return guessed_rule_;
    if (!cursor_) cursor_.emplace(frames_.front());
    return cursor_->at(at);
  }

  Analysis& analysis_;
  CodeFacts& facts_;
  const bool fixed_address_ = analysis_.image.file().has_fixed_address();

  std::span<const CallFrames::Entry> frames_;  ///< Those not yet passed.
  std::optional<FrameCursor> cursor_;
  FrameRule guessed_rule_;
  bool in_frame_entry_ = false;
  std::bitset<UnwindRegisters::kCount> stack_copies_;

  Flow flow_ = Flow::kEnded;
  bool in_unproven_block_ = false;
  const Function* last_function_ = nullptr;
  ImageAddress last_end_;
};

}  // namespace

void sweep_code(Analysis& analysis) { Sweeper(analysis).run(); }

}  // namespace utracefs::probes
