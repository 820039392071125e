#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "probes/base/result.h"

/// Brings running processes under a mount, and lets them go.
namespace utracefs::cli {

enum class Reach : std::uint8_t {
  kProcess,
  kTree,  ///< The process and its descendants, but for this process and its own.
};

/// Each of these fails if `pid` does, and otherwise returns an error for each descendant that did.
Result<std::vector<Error>> attach_to(const std::string& directory, pid_t pid, Reach reach);
Result<std::vector<Error>> detach_from(const std::string& directory, pid_t pid, Reach reach);

}  // namespace utracefs::cli
