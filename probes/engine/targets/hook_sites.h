#pragma once

#include "probes/engine/patch/patcher.h"

/// Where in libc and the loader the agent's hooks go.
namespace utracefs::probes {

bool has_hook_sites(const Module& module);

/// The module must have been analysed. A hook never needs a pause.
void add_hooks(const Module& module, Patcher& patcher);

}  // namespace utracefs::probes
