#pragma once

#include "fs/define/definer.h"

namespace utracefs::fs {

/// Defines a probe on each function that matches the request's pattern, and notes those that it
/// has to skip. Fails only if it defines none. What `request` refers to must last until `done`.
void define_pattern(Definer& definer, const ProbeRequest& request, Done done);

}  // namespace utracefs::fs
