#include <array>

#include "probes/arch/patch.h"
#include "probes/code/analysis.h"

namespace utracefs::probes {
namespace {

/// Analysis finds most of these by itself, but it sees one file at a time, and their tail-callers
/// are in others.
constexpr auto kReturnAddressUsers = std::to_array<std::string_view>(
    {// They look up their caller's module.
     "dlopen", "dlmopen", "dlsym", "dlvsym", "dl_iterate_phdr",
     // They return twice, or on another stack.
     "setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "vfork", "__vfork", "getcontext",
     "setcontext", "swapcontext", "jump_fcontext", "ontop_fcontext", "__morestack",
     // They record their caller.
     "mcount", "_mcount", "__fentry__", "_dl_mcount_wrapper", "_dl_mcount_wrapper_check",
     "backtrace",
     // They start unwinding from their own frame.
     "_Unwind_RaiseException", "_Unwind_Resume", "_Unwind_Resume_or_Rethrow",
     "_Unwind_ForcedUnwind", "_Unwind_Backtrace", "unw_getcontext", "__unw_getcontext",
     "_Ux86_64_getcontext"});

/// Tail calls between functions, as pairs of indices.
using TailCallGraph = std::vector<std::pair<std::size_t, std::size_t>>;

bool is_cold_part(std::string_view name) {
  return name.ends_with(".cold") || name.find(".cold.") != std::string_view::npos;
}

void add_return_hazard(Function* function, ReturnHazard hazard) {
  if (function != nullptr && function->return_hazard == ReturnHazard::kNone) {
    function->return_hazard = hazard;
  }
}

/// What a jump to `target` ends up in, if `target` is a GOT slot or a PLT entry.
const Analysis::Import* import_behind(const Analysis& analysis, ImageAddress target) {
  auto instruction = decode_instruction(analysis.image.code(target));
  if (instruction && instruction->kind == Instruction::Kind::kBranchTarget) {
    target = target + instruction->length;
    instruction = decode_instruction(analysis.image.code(target));
  }
  if (instruction && instruction->kind == Instruction::Kind::kIndirectJump &&
      instruction->relative_operand_offset != 0) {
    target = instruction->target(target);
  }
  const auto found = analysis.imports.find(target);
  return found == analysis.imports.end() ? nullptr : &found->second;
}

/// Also marks the functions that tail-call a hazardous import.
TailCallGraph resolve_tail_calls(Analysis& analysis) {
  CodeFacts& facts = analysis.facts;
  TailCallGraph graph;
  for (const auto& [from, to] : analysis.tail_calls) {
    Function* caller = facts.function_at(from);
    const Analysis::Import* import = import_behind(analysis, to);
    if (import != nullptr && import->uses_return_address) {
      add_return_hazard(caller, ReturnHazard::kTailCallsHazard);
    }
    if (const Function* callee = facts.function_at(import != nullptr ? import->definition : to)) {
      graph.emplace_back(caller - facts.functions.data(), callee - facts.functions.data());
    }
  }
  return graph;
}

/// Gives `hazard` to all that the edges of `graph` lead to from the functions that `is_source`.
template <typename Predicate>
void spread_return_hazard(std::vector<Function>& functions, TailCallGraph graph,
                          Predicate is_source, ReturnHazard hazard) {
  std::ranges::sort(graph);
  std::vector<bool> seen(functions.size());
  std::vector<std::size_t> pending;
  for (std::size_t i = 0; i < functions.size(); ++i) {
    if (is_source(functions[i])) pending.push_back(i);
  }
  while (!pending.empty()) {
    const std::size_t index = pending.back();
    pending.pop_back();
    if (seen[index]) continue;
    seen[index] = true;
    add_return_hazard(&functions[index], hazard);
    for (const auto& edge :
         std::ranges::equal_range(graph, index, {}, &TailCallGraph::value_type::first)) {
      pending.push_back(edge.second);
    }
  }
}

}  // namespace

bool is_known_to_use_return_address(std::string_view name) {
  return std::ranges::find(kReturnAddressUsers, name) != kReturnAddressUsers.end();
}

void find_return_hazards(Analysis& analysis) {
  CodeFacts& facts = analysis.facts;
  for (const Symbol& symbol : analysis.image.symbols()) {
    if (is_known_to_use_return_address(symbol.name)) {
      add_return_hazard(facts.function_at(symbol.address), ReturnHazard::kUsesReturnAddress);
    }
  }

  const TailCallGraph graph = resolve_tail_calls(analysis);
  TailCallGraph reversed = graph;
  for (auto& [caller, callee] : reversed) std::swap(caller, callee);
  spread_return_hazard(
      facts.functions, std::move(reversed),
      [](const Function& function) { return function.return_hazard != ReturnHazard::kNone; },
      ReturnHazard::kTailCallsHazard);

  // Generated code can call only a function whose address has been taken.
  if (has_stack_walking_runtime(analysis.image)) {
    spread_return_hazard(
        facts.functions, graph,
        [&](const Function& function) {
          return analysis.address_taken.contains(function.range.begin);
        },
        ReturnHazard::kCalledByGeneratedCode);
  }

  if (Function* start = facts.function_at(analysis.image.file().entry());
      start != nullptr && start->range.begin == analysis.image.file().entry()) {
    start->called = false;
  }
  for (const Symbol& symbol : analysis.image.symbols()) {
    if (!is_cold_part(symbol.name)) continue;
    if (Function* part = facts.function_at(symbol.address)) part->called = false;
  }
}

}  // namespace utracefs::probes
