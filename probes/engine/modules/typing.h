#pragma once

#include <span>

#include "probes/dwarf/value.h"
#include "probes/probe.h"

/// A field has one type, though its variable may have another in each instance and each build.
namespace utracefs::probes {

/// One that shows all of `types` rightly, if there is any; else the first. There is at least one.
ValueType common_type(std::span<const ValueType> types);

/// Whether fetching `value` as `arg` says shows it rightly.
Result<void> check_fit(const FetchArg& arg, const Value& value);

}  // namespace utracefs::probes
