#include "probes/engine/bind/value_fetch.h"

#include "probes/arch/agent.h"
#include "probes/arch/source.h"
#include "probes/base/text.h"
#include "probes/engine/modules/typing.h"

namespace utracefs::probes {
namespace {

using Steps = std::vector<agent::Step>;
using StepOp = agent::Step::Op;

/// Takes "plus a constant" off the end.
std::int64_t take_addend(Steps& steps) {
  if (steps.size() < 3 || steps.back().op != StepOp::kAdd ||
      steps.end()[-2].op != StepOp::kConstant) {
    return 0;
  }
  const auto addend = static_cast<std::int64_t>(steps.end()[-2].number);
  steps.resize(steps.size() - 2);
  return addend;
}

bool take_load(Steps& steps, std::uint64_t size) {
  if (steps.back().op != StepOp::kLoad || steps.back().number != size) return false;
  steps.pop_back();
  return true;
}

/// Replaces the registers and stack words that hold arguments by their saved copies.
bool read_saved_copies(Steps& steps, const SaveAtEntry& save) {
  using agent::HitFrame;
  Steps changed;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const agent::Step step = steps[i];
    const auto push_saved = [&](std::uint64_t what) {
      changed.push_back({.op = StepOp::kSaved, .number = save(what)});
    };
    if (step.op == StepOp::kVector) {
      push_saved(agent::ProbeRecord::kSavedVector + step.number);
    } else if (step.op != StepOp::kRegister) {
      changed.push_back(step);
    } else if (static_cast<Register>(step.number) == convention::kStackPointer) {
      if (i + 3 >= steps.size() || steps[i + 1].op != StepOp::kConstant ||
          steps[i + 2].op != StepOp::kAdd || steps[i + 3].op != StepOp::kLoad) {
        return false;
      }
      const std::uint64_t offset = steps[i + 1].number;
      const std::uint64_t size = steps[i + 3].number;
      if (offset < 8 || offset > UINT32_MAX || offset % 8 + size > 8) return false;
      push_saved(HitFrame::kRegisterArguments + offset / 8);
      changed.insert(changed.end(), {{.number = offset % 8 * 8},
                                     {StepOp::kShiftRight},
                                     {.number = ~std::uint64_t{0} >> (64 - size * 8)},
                                     {StepOp::kAnd}});
      i += 3;
    } else {
      std::uint64_t number = HitFrame::kRegisterArguments;
      while (number > 0 &&
             HitFrame::argument_register(number) != static_cast<Register>(step.number)) {
        --number;
      }
      if (number == 0) return false;
      push_saved(number);
    }
  }
  steps = std::move(changed);
  return true;
}

}  // namespace

Result<ValueFetch> plan_value_fetch(const FetchArg& arg, const Value& value,
                                    const SaveAtEntry& save) {
  using Store = agent::FetchOp::Store;
  UTRACEFS_TRY(check_fit(arg, value));
  const bool is_direct = arg.store == FetchArg::Store::kValue && arg.loads.empty();
  const Formula formula = is_direct ? value.widened(arg.size) : value.formula;
  ValueFetch fetch{{formula.steps().begin(), formula.steps().end()},
                   arg.loads,
                   static_cast<Store>(arg.store),
                   arg.offset};
  if (value.length && fetch.store == Store::kString && arg.loads.empty() && arg.offset == 0) {
    fetch.store = Store::kCountedString;
    std::ranges::copy(value.length->steps(), std::back_inserter(fetch.steps));
  }
  if (value.from_entry && !read_saved_copies(fetch.steps, save)) {
    return Error{EINVAL, printable(arg.text) + " is not kept where a return probe can save it",
                 Cause::kOther, arg.origin + 1};
  }
  if (fetch.store == Store::kCountedString) return fetch;

  if (is_direct && take_load(fetch.steps, arg.size)) fetch.store = Store::kMemory;
  if (fetch.store != Store::kValue || !fetch.loads.empty()) {
    std::int64_t& first = fetch.loads.empty() ? fetch.offset : fetch.loads.front();
    first = static_cast<std::int64_t>(static_cast<std::uint64_t>(first) + take_addend(fetch.steps));
  }
  while (take_load(fetch.steps, 8))
    fetch.loads.insert(fetch.loads.begin(), take_addend(fetch.steps));
  return fetch;
}

}  // namespace utracefs::probes
