#pragma once

#include <sys/types.h>

#include <string>

#include "probes/base/result.h"

/// The directory that the user names. Every error says what to do about it.
namespace utracefs::cli {

/// Whether an errno from a file of a mount says that its daemon has gone.
bool means_daemon_died(int code);

/// Takes a mount out of the file tree. It lasts until its last file is closed.
Result<void> unmount_lazily(const std::string& path);

/// Checks that a new daemon can mount there, and returns the directory's canonical path.
Result<std::string> prepare_mount_point(const std::string& directory);

/// Takes away the mounts that killed daemons have left there. Fails if a live one serves it.
Result<void> clear_stale_mounts(const std::string& directory);

/// The address of the engine behind a mount.
Result<std::string> engine_address(const std::string& directory);

/// Whether the process has joined, and its probes are armed.
bool is_traced(const std::string& directory, pid_t pid);

}  // namespace utracefs::cli
