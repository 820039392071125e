#pragma once

#include "fs/files/layout.h"

namespace utracefs::fs {

/// Gives each event its `trigger` and `hist`.
void add_trigger_files(Layout& layout);

}  // namespace utracefs::fs
