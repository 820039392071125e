#pragma once

#include "fs/hist/variable_finder.h"

namespace utracefs::fs {

/// Resolves the variables, fields and synthetic events of the actions, after bind_columns.
///
/// A parameter that is a field of the matched event needs a helper histogram there, to carry it
/// over. That is added to the catalog at once.
Result<void> bind_actions(HistDraft& draft);

}  // namespace utracefs::fs
