#pragma once

#include <sys/types.h>

#include <vector>

namespace utracefs::cli {

/// The live descendants of a process, parents first. This process and its own are left out.
std::vector<pid_t> descendants_of(pid_t root);

}  // namespace utracefs::cli
