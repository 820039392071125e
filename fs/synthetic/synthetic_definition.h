#pragma once

#include <string>
#include <string_view>

#include "fs/model/error_log.h"
#include "fs/model/registry.h"

namespace utracefs::fs {

/// Defines an event from a line of `synthetic_events`. A refusal also goes to the log.
Result<void> define_synthetic_event(Registry& registry, ErrorLog& log, std::string_view line);
/// The same for an `s:` command of `dynamic_events`.
Result<void> define_dynamic_synthetic_event(Registry& registry, ErrorLog& log,
                                            std::string_view line);

/// The event's line in `synthetic_events`, without its newline.
std::string synthetic_line(const Event& event);

}  // namespace utracefs::fs
