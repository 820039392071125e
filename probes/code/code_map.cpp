#include "probes/code/code_map.h"

#include <fmt/core.h>

#include "probes/arch/patch.h"
#include "probes/code/analysis.h"

namespace utracefs::probes {
namespace {

/// How much address space may lie between a file's pieces of code, beyond the file's own size.
constexpr std::uint64_t kMaxCodeHoles = std::uint64_t{64} << 20;

/// Code that nothing is known to reach may be data. If it is code after all, and its function
/// computes where it jumps, then that function has ways in that were not found.
void doubt_unreached_code(Analysis& analysis) {
  // A block may start with a nop, as one with a marker does. That looks like padding to the sweep.
  for (const Range<ImageAddress> run : analysis.fillers) {
    if (!analysis.reached.contains(run.end - 1)) continue;
    const auto last = decode_instruction(analysis.image.code(run.end - 1));
    if (last && last->kind == Instruction::Kind::kNop) analysis.reached.insert(run.end);
  }
  ImageAddress doubted;
  for (const ImageAddress head : analysis.block_heads) {
    if (head < doubted || analysis.reached.contains(head)) continue;
    Function* function = analysis.facts.function_at(head);
    doubted = analysis.reached.first_in({head, function->range.end});
    analysis.exclude({head, doubted}, "no branch is known to reach it, so it may be data");
    if (function->jumps_indirectly) function->has_hidden_entries = true;
  }
}

/// Labels in a table are known one by one, but a label in an operand may be the base of a sum.
void doubt_computed_jumps(Analysis& analysis) {
  for (Function& function : analysis.facts.functions) {
    if (function.jumps_indirectly &&
        analysis.named_by_lea.intersects({function.range.begin + 1, function.range.end})) {
      function.has_hidden_entries = true;
    }
  }
}

/// Where two overlap, the one that starts first gives the reason.
void make_exclusions_disjoint(std::vector<Exclusion>& exclusions) {
  std::ranges::stable_sort(exclusions, {}, [](const Exclusion& each) { return each.range.begin; });
  std::vector<Exclusion> disjoint;
  for (Exclusion exclusion : exclusions) {
    if (!disjoint.empty()) {
      exclusion.range.begin = std::max(exclusion.range.begin, disjoint.back().range.end);
    }
    if (exclusion.range.begin < exclusion.range.end) disjoint.push_back(exclusion);
  }
  exclusions = std::move(disjoint);
}

void find_dead_padding(Analysis& analysis) {
  CodeFacts& facts = analysis.facts;
  for (Range<ImageAddress> run : analysis.fillers) {
    const Function* function = facts.function_at(run.begin);
    if (function != nullptr && function->has_hidden_entries && run.end < function->range.end) {
      continue;
    }
    // Data may start with bytes that look like padding, so what follows must be accounted for.
    if (!facts.entered.contains(run.end) && facts.starts.contains(run.end)) continue;
    run.end = facts.entered.first_in(run);
    if (run.size() != 0 && find_overlap(facts.exclusions, run) == nullptr) {
      facts.padding.push_back({run});
    }
  }
  facts.padding.shrink_to_fit();
}

CodeFacts gather_code_facts(const Image& image) {
  const auto ranges = image.file().code_ranges();
  if (ranges.empty()) return CodeFacts({});
  const Range<ImageAddress> extent{ranges.front().begin, ranges.back().end};
  if (extent.size() > std::min(image.file().size() + kMaxCodeHoles, ElfFile::kMaxTableBytes)) {
    CodeFacts nothing({});
    nothing.exclusions.push_back({extent, "the file's code is too large or too widely spread"});
    return nothing;
  }

  CodeFacts facts(extent);
  Analysis analysis(image, facts);
  find_functions(analysis);
  analysis.facts.functions.shrink_to_fit();
  exclude_runtime_code(analysis);
  sweep_code(analysis);
  doubt_uncalled_labels(analysis);
  follow_data_references(analysis);
  find_return_hazards(analysis);
  doubt_unreached_code(analysis);
  doubt_computed_jumps(analysis);
  make_exclusions_disjoint(facts.exclusions);
  find_dead_padding(analysis);
  return facts;
}

std::string_view describe_return_hazard(ReturnHazard hazard) {
  switch (hazard) {
    case ReturnHazard::kUsesReturnAddress:
      return "it uses its own return address";
    case ReturnHazard::kSwitchesStacks:
      return "it switches stacks";
    case ReturnHazard::kTailCallsHazard:
      return "it jumps to code that uses its return address or switches stacks";
    case ReturnHazard::kCalledByGeneratedCode:
      return "generated code may call it, and the virtual machine walks such frames";
    case ReturnHazard::kNone:
      break;
  }
  return {};
}

}  // namespace

struct CodeMap::State {
  std::shared_ptr<const Image> image;
  CodeFacts facts;
};

CodeMap::CodeMap(std::unique_ptr<State> state) : state_(std::move(state)) {}

CodeMap::~CodeMap() = default;

std::shared_ptr<const CodeMap> CodeMap::analyse(std::shared_ptr<const Image> image) {
  CodeFacts facts = gather_code_facts(*image);
  return std::shared_ptr<const CodeMap>(
      new CodeMap(std::make_unique<State>(State{std::move(image), std::move(facts)})));
}

const Image& CodeMap::image() const { return *state_->image; }

const CodeFacts& CodeMap::facts() const { return state_->facts; }

bool CodeMap::is_function_entry(ImageAddress address) const {
  const Function* function = facts().function_at(address);
  return function != nullptr && function->range.begin == address;
}

Result<void> CodeMap::check_return_probe(ImageAddress address) const {
  const auto refuse = [](std::string_view reason) {
    return Error{EINVAL, fmt::format("its return cannot be probed: {}", reason),
                 Cause::kUnsafeSite};
  };
  if (!is_function_entry(address)) {
    return Error{EINVAL, "a return probe must be at the start of a function",
                 Cause::kNotFunctionEntry};
  }
  if (const Exclusion* exclusion = find_overlap(facts().exclusions, {address, address + 1})) {
    return refuse(exclusion->reason);
  }
  const Function& function = *facts().function_at(address);
  if (!function.called) return refuse("it is entered by a jump, not by a call");
  if (function.return_hazard == ReturnHazard::kNone) return {};
  return refuse(describe_return_hazard(function.return_hazard));
}

}  // namespace utracefs::probes
