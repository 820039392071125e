#include "probes/code/planner.h"

#include <fmt/core.h>

#include <array>

#include "probes/code/code_facts.h"

namespace utracefs::probes {
namespace {

/// Why a patch does not fit, in static text; empty if it does.
using Obstacle = std::string_view;

constexpr Obstacle kAnotherProbe = "another probe is in the way";
constexpr std::uint64_t kMaxSkippedBytes = 20;
constexpr std::uint64_t kPatchPageSize = 4096;

Error refuse_site(Obstacle obstacle) {
  return {obstacle == kAnotherProbe ? EBUSY : EINVAL,
          fmt::format("it cannot be probed safely: {}", obstacle), Cause::kUnsafeSite};
}

Obstacle obstacle_to_moving(const Instruction& instruction) {
  switch (instruction.kind) {
    case Instruction::Kind::kSystemCall:
      return "a jump there would displace a system call";
    case Instruction::Kind::kBreakpoint:
    case Instruction::Kind::kTrap:
      return "a jump there would displace an instruction that traps";
    case Instruction::Kind::kImmovable:
      return "a jump there would displace an instruction that cannot run elsewhere";
    default:
      return {};
  }
}

/// Tries the ways of patching one site.
class SitePlanner {
 public:
  SitePlanner(const CodeMap& code, const Function& function, ImageAddress site,
              const Neighbours& neighbours, std::optional<ImageAddress> last = {})
      : image_(code.image()),
        facts_(code.facts()),
        function_(function),
        site_(site),
        last_(last),
        neighbours_(neighbours) {}

  Result<PatchPlan> best_plan() const {
    std::optional<PatchPlan> best;
    Obstacle reason;
    for (std::optional<PatchPlan> start = PatchPlan{.site = site_}; start; start = skip(*start)) {
      for (const std::uint64_t size : {PatchPlan::kJumpSize, PatchPlan::kShortJumpSize}) {
        PatchPlan plan = *start;
        Obstacle obstacle = cover(plan, size);
        if (best && cost(plan) >= cost(*best)) continue;
        if (obstacle.empty()) obstacle = obstacle_in_place(plan);
        if (reason.empty()) reason = obstacle;
        if (!obstacle.empty()) continue;
        if (size == PatchPlan::kShortJumpSize && !find_relay(plan)) continue;
        if (cost(plan) == 0) return plan;
        best = plan;
      }
    }
    if (best) return *best;
    return refuse_site(reason);
  }

 private:
  struct Decoded {
    std::optional<ImageAddress> address;
    std::optional<Instruction> instruction;
  };

  /// Completes `plan` for a patch of `size` bytes.
  Obstacle cover(PatchPlan& plan, std::uint64_t size) const {
    const Range<ImageAddress> patch{site_ + plan.skipped, site_ + plan.skipped + size};
    ImageAddress at = patch.begin;
    bool goes_on = true;
    const ImageAddress needed = std::max(patch.end, last_.value_or(site_) + 1);
    while (at < needed && goes_on) {
      const auto instruction = instruction_at(at);
      if (!instruction) return "the function is too short for a jump";
      if (const Obstacle obstacle = obstacle_to_moving(*instruction); !obstacle.empty()) {
        return obstacle;
      }
      if (at < patch.end) plan.several = at != patch.begin ? 1 : 0;
      at = at + instruction->length;
      if (instruction->is_call() && at < needed) return "a call would return into the jump";
      goes_on = !instruction->ends_flow() && !instruction->is_call();
    }
    if (last_ && goes_on) at = run_on(at, patch.begin + PatchPlan::kJumpSize);
    if (last_ && (at <= *last_ || std::max(at, patch.end) - site_ > kLongestWindow)) {
      return "no one jump leads to it";
    }
    plan.length = static_cast<std::uint8_t>(at - site_);
    // Until there is a relay, any offset serves to give the patch its size.
    plan.relay_offset = size == PatchPlan::kShortJumpSize ? 1 : 0;

    if (at < patch.end) {
      const auto* padding = find_overlap(facts_.padding, {at, at + 1});
      if (padding == nullptr || padding->range.end < patch.end) {
        return "the code is too short for a jump, and no padding follows it";
      }
    }
    return {};
  }

  /// Less is better. Indirect branches must land on an endbr64 where the processor enforces it.
  int cost(const PatchPlan& plan) const {
    const bool covers_marker = plan.skipped == 0 && first_kind_ == Instruction::Kind::kBranchTarget;
    return (plan.several != 0 ? 4 : 0) + (plan.straddles_line() ? 2 : 0) + (covers_marker ? 1 : 0);
  }

  std::optional<Instruction> instruction_at(ImageAddress address) const {
    if (!facts_.starts.contains(address)) return std::nullopt;
    Decoded& known = decoded_[address.value % decoded_.size()];
    if (known.address != address) known = {address, decode_instruction(image_.code(address))};
    return known.instruction;
  }

  /// The end of the instructions from `at` that start before `end`, as far as a jump might cover
  /// them.
  ImageAddress run_on(ImageAddress at, ImageAddress end) const {
    while (at < end && !function_.has_hidden_entries && !facts_.entered.contains(at)) {
      const auto instruction = instruction_at(at);
      if (!instruction || !obstacle_to_moving(*instruction).empty() ||
          find_overlap(facts_.exclusions, {at, at + instruction->length}) != nullptr) {
        break;
      }
      at = at + instruction->length;
      if (instruction->is_call() || instruction->ends_flow()) break;
    }
    return at;
  }

  /// `plan` with its patch one instruction later, if the trampoline can undo that instruction.
  std::optional<PatchPlan> skip(PatchPlan plan) const {
    const auto instruction = instruction_at(site_ + plan.skipped);
    if (!instruction || plan.skipped + instruction->length > kMaxSkippedBytes) return std::nullopt;
    if (instruction->kind == Instruction::Kind::kPushRegister) {
      ++plan.pushes;
    } else if (instruction->kind != Instruction::Kind::kNop &&
               instruction->kind != Instruction::Kind::kBranchTarget) {
      return std::nullopt;
    }
    plan.skipped = static_cast<std::uint8_t>(plan.skipped + instruction->length);
    return plan;
  }

  Obstacle obstacle_in_place(const PatchPlan& plan) const {
    const Range<ImageAddress> patch = plan.patch();
    const Range<ImageAddress> whole{site_, std::max(plan.resume(), patch.end)};
    const Range<ImageAddress> inside{site_ + 1, patch.end};
    if (const Exclusion* exclusion = find_overlap(facts_.exclusions, whole)) {
      return exclusion->reason;
    }
    const ImageAddress last = last_.value_or(site_);
    const Range<ImageAddress> closed{inside.begin, std::max(inside.end, last + 1)};
    if (facts_.entered.intersects(closed)) {
      return "other code enters the bytes that a jump would replace";
    }
    if (function_.has_hidden_entries && (plan.several != 0 || plan.skipped != 0 || last != site_) &&
        !stays_in_prologue(closed.end)) {
      return "a computed jump may enter the bytes that a jump would replace";
    }
    if (patch.begin.value / kPatchPageSize != (patch.end.value - 1) / kPatchPageSize) {
      return "a jump there would straddle two pages";
    }
    if ((neighbours_.taken && neighbours_.taken(whole)) ||
        (neighbours_.entered && neighbours_.entered(inside))) {
      return kAnotherProbe;
    }
    return {};
  }

  /// Whether the function is still building its frame after each instruction that starts before
  /// `end`. No jump from its body can lead there.
  bool stays_in_prologue(ImageAddress end) const {
    constexpr std::uint64_t kLongestPrologue = 64;
    if (site_ != function_.range.begin || !function_.called) return false;
    for (ImageAddress at = site_; at < site_ + kLongestPrologue;) {
      const auto instruction = instruction_at(at);
      if (!instruction || instruction->has_branch_target || instruction->ends_flow()) break;
      at = at + instruction->length;
      if (at >= end && (instruction->kind == Instruction::Kind::kPushRegister ||
                        instruction->kind == Instruction::Kind::kAdjustStack)) {
        return true;
      }
    }
    return false;
  }

  /// Takes the lowest place in reach, since sites tend to be planned in rising order, and fills
  /// each run of padding from its end, since short code before it may need its start.
  bool find_relay(PatchPlan& plan) const {
    const ImageAddress patch = plan.patch().begin;
    const ImageAddress origin = patch + PatchPlan::kShortJumpSize;
    const Range<ImageAddress> reach{origin - std::min<std::uint64_t>(origin.value, 128),
                                    origin + 127 + PatchPlan::kJumpSize};
    const auto* run = find_overlap(facts_.padding, reach);
    const auto* const last = facts_.padding.data() + facts_.padding.size();
    for (; run != nullptr && run != last && run->range.begin < reach.end; ++run) {
      const ImageAddress lowest = std::max(first_spare_byte(run->range), reach.begin);
      for (ImageAddress end = std::min(run->range.end, reach.end);
           end >= lowest + PatchPlan::kJumpSize; end = end - 1) {
        const Range<ImageAddress> relay{end - PatchPlan::kJumpSize, end};
        if (relay.overlaps(plan.patch()) || (neighbours_.taken && neighbours_.taken(relay)))
          continue;
        plan.relay_offset = static_cast<std::int16_t>(relay.begin - patch);
        return true;
      }
    }
    return false;
  }

  /// Leaves a tiny function the padding that its own jump needs.
  ImageAddress first_spare_byte(Range<ImageAddress> padding) const {
    const Function* before = facts_.function_at(padding.begin - 1);
    if (before == nullptr || before == &function_) return padding.begin;
    return std::max(padding.begin, before->range.begin + PatchPlan::kJumpSize);
  }

  const Image& image_;
  const CodeFacts& facts_;
  const Function& function_;
  const ImageAddress site_;
  const std::optional<ImageAddress> last_;  ///< See plan_patch_through.
  const Neighbours& neighbours_;
  mutable std::array<Decoded, 8> decoded_;  ///< Each way of patching looks at the same few.
  const Instruction::Kind first_kind_ = instruction_at(site_).value_or(Instruction{}).kind;
};

Result<PatchPlan> stretch_to_system_call(const CodeMap& code, PatchPlan plan,
                                         const Neighbours& neighbours) {
  const auto call = system_call_after(code, plan.site);
  if (!call) return refuse_site("no straight line leads from it to a system call");
  if ((neighbours.taken && neighbours.taken({plan.site, *call})) ||
      (neighbours.entered && neighbours.entered({plan.site + 1, *call}))) {
    return refuse_site(kAnotherProbe);
  }
  plan.length = static_cast<std::uint8_t>(*call - plan.site);
  return plan;
}

/// The function of an instruction that may be probed.
Result<const Function*> function_to_patch(const CodeFacts& facts, ImageAddress site) {
  const Range<ImageAddress> first_byte{site, site + 1};
  const Function* function = facts.function_at(site);
  const Exclusion* exclusion = find_overlap(facts.exclusions, first_byte);
  if (exclusion != nullptr) return refuse_site(exclusion->reason);
  if (!facts.extent.contains(site)) return refuse_site("it is not in the file's code");
  if (!facts.starts.contains(site)) {
    return Error{EILSEQ, "it is not the start of an instruction", Cause::kNotInstructionBoundary};
  }
  if (find_overlap(facts.padding, first_byte) != nullptr) {
    return refuse_site("it is padding, which never runs");
  }
  if (function == nullptr) return refuse_site("no symbol or unwind entry says that it is code");
  return function;
}

}  // namespace

std::optional<ImageAddress> system_call_after(const CodeMap& code, ImageAddress site) {
  const CodeFacts& facts = code.facts();
  for (ImageAddress at = site; at - site <= kMaxHookLength && facts.starts.contains(at);) {
    if (at != site && facts.entered.contains(at)) break;
    const auto bytes = code.image().code(at);
    if (is_native_system_call(bytes)) {
      if (find_overlap(facts.exclusions, {site, at + kSystemCallSize}) != nullptr) break;
      return at;
    }
    const auto instruction = decode_instruction(bytes);
    if (!instruction || instruction->is_call() || instruction->ends_flow() ||
        !obstacle_to_moving(*instruction).empty()) {
      break;
    }
    at = at + instruction->length;
  }
  return std::nullopt;
}

Result<PatchPlan> plan_patch(const CodeMap& code, ImageAddress site, const Neighbours& neighbours,
                             agent::Hook hook) {
  const auto function = function_to_patch(code.facts(), site);
  UTRACEFS_TRY(function);
  Result<PatchPlan> plan = SitePlanner(code, **function, site, neighbours).best_plan();
  if (!plan || !agent::precedes_system_call(hook)) return plan;
  return stretch_to_system_call(code, *plan, neighbours);
}

Error another_probe_is_in_the_way() { return refuse_site(kAnotherProbe); }

Result<PatchPlan> plan_patch_through(const CodeMap& code, ImageAddress site, ImageAddress last,
                                     const Neighbours& neighbours) {
  const auto function = function_to_patch(code.facts(), site);
  UTRACEFS_TRY(function);
  return SitePlanner(code, **function, site, neighbours, last).best_plan();
}

std::vector<ImageAddress> possible_hosts(const CodeMap& code, ImageAddress site) {
  const CodeFacts& facts = code.facts();
  const auto function = function_to_patch(facts, site);
  if (!function) return {};
  std::vector<ImageAddress> hosts{site};
  for (ImageAddress at = site; at > (*function)->range.begin && site - at < kLongestWindow &&
                               !facts.entered.contains(at);) {
    at = at - 1;
    if (!facts.starts.contains(at)) continue;
    const auto instruction = decode_instruction(code.image().code(at));
    if (!instruction || at + instruction->length != hosts.back() || instruction->is_call() ||
        instruction->ends_flow()) {
      break;
    }
    hosts.push_back(at);
  }
  return hosts;
}

Result<void> check_site_alone(const CodeMap& code, ImageAddress site) {
  const Result<PatchPlan> own = plan_patch(code, site, {});
  if (own) return {};
  for (const ImageAddress host : possible_hosts(code, site)) {
    if (plan_patch_through(code, host, site, {})) return {};
  }
  return own.error();
}

std::optional<ImageAddress> first_plain_site(const CodeMap& code, ImageAddress function) {
  const Neighbours none;
  for (ImageAddress at = function; code.facts().starts.contains(at);) {
    const Result<PatchPlan> plan = plan_patch(code, at, none);
    if (plan && !plan->needs_pause() && plan->skipped == 0 && plan->relay_offset == 0) return at;
    const auto instruction = decode_instruction(code.image().code(at));
    if (!instruction || instruction->has_branch_target || instruction->is_call() ||
        instruction->ends_flow() || !obstacle_to_moving(*instruction).empty()) {
      break;
    }
    at = at + instruction->length;
  }
  return std::nullopt;
}

}  // namespace utracefs::probes
