#pragma once

#include <string_view>

#include "fs/files/layout.h"

namespace utracefs::fs {

/// Defines an event from a line of `synthetic_events`. A refusal also goes to `error_log`.
Result<void> define_synthetic_event(Tracer& tracer, std::string_view line);

/// Adds `synthetic_events`, and the `s:` command of `dynamic_events`.
void add_synthetic_files(Layout& layout, Tracer& tracer);

}  // namespace utracefs::fs
