#pragma once

#include "fs/files/layout.h"

namespace utracefs::fs {

/// Gives each event and each group its `filter`.
void add_filter_files(Layout& layout);

}  // namespace utracefs::fs
