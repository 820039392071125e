#pragma once

#include <span>
#include <vector>

#include "fs/probe/argument.h"

/// The fields of an event are its arguments, once debug information has given them types and has
/// spelt out `$arg*`.
namespace utracefs::fs {

/// What to ask of the engine. If an expression follows a pointer, the last says which met a bad
/// one.
std::vector<probes::FetchArg> fetches_of(std::span<const Argument> written);

/// The fields of the fetches that have come of `written`. One whose type is open is an s64.
/// A parameter whose name is taken is removed from `fetches`.
std::vector<Argument> fields_of(std::span<const Argument> written,
                                std::vector<probes::FetchArg>& fetches);

/// Keeps each field where it was while its type was open, since a filter or a trigger may use it.
/// Fails if one has turned out to be no integer.
Result<void> keep_open_layout(std::vector<probes::FetchArg>& fetches);

}  // namespace utracefs::fs
