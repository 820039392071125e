#pragma once

#include <functional>
#include <optional>

#include "probes/engine/bind/probe_table.h"
#include "probes/engine/modules/module_list.h"

/// What to tell the user of probes that did not go in, when no caller is waiting to hear it.
///
/// There is one message for a batch and one for a probe, or a build's thousands of processes would
/// flood the log.
namespace utracefs::probes {

std::optional<std::string> describe_refusals(const ProbeTable& probes,
                                             std::span<const ProbeId> refused,
                                             const std::function<const Error*(ProbeId)>& reason_of);

/// For probes whose module has no such symbol. The function that it gives, if there is anything to
/// say, searches for the nearest names, and so belongs on a worker thread.
std::function<std::string()> mismatch_errand(const ProbeTable& probes,
                                             std::span<const ProbeId> unmatched,
                                             std::shared_ptr<const ModuleList> modules);

/// For when the last target has gone: the enabled probes whose module none of them ever loaded.
std::optional<std::string> describe_absent_modules(const ProbeTable& probes, Binaries& binaries);

}  // namespace utracefs::probes
