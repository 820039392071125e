#pragma once

#include <functional>

#include "probes/abi/layout.h"
#include "probes/dwarf/value.h"
#include "probes/probe.h"

namespace utracefs::probes {

/// A FetchArg whose source is a formula, in the terms that the agent runs.
struct ValueFetch {
  /// What the loads start from. For counted text, the steps of its length follow.
  std::vector<agent::Step> steps;
  std::vector<std::int64_t> loads;
  agent::FetchOp::Store store;
  std::int64_t offset = 0;
};

/// Has a word saved at the entry (see ProbeRecord::saved), and gives its position.
using SaveAtEntry = std::function<std::uint64_t(std::uint64_t what)>;

/// Leaves as much as it can to `loads`, since the agent makes those of all arguments together.
Result<ValueFetch> plan_value_fetch(const FetchArg& arg, const Value& value,
                                    const SaveAtEntry& save);

}  // namespace utracefs::probes
