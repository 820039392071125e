#pragma once

#include <sys/types.h>

#include <string>

#include "probes/base/address.h"
#include "probes/base/result.h"

namespace utracefs::fs {

/// The regular file that `path` names for the thread `writer`.
///
/// The path may lead through our own mount, so never call this on the strand.
Result<probes::FileId> find_file_for(pid_t writer, const std::string& path);

}  // namespace utracefs::fs
