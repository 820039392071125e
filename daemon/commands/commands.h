#pragma once

#include <sys/types.h>

#include <string>

#include "daemon/run.h"
#include "daemon/session/attachment.h"
#include "daemon/system/process.h"
#include "fs/mount.h"

/// The subcommands. Each reports its own errors and returns an exit status.
namespace utracefs::cli {

int mount_in_foreground(const fs::MountOptions& options);
int mount_in_background(const fs::MountOptions& options);

/// Like run(), this replaces the process. An empty `program` is $SHELL.
int enter(const std::string& directory, const Words& program);

int attach(const std::string& directory, pid_t pid, Reach reach);
int detach(const std::string& directory, pid_t pid, Reach reach);

/// `kernel` is fs::MountOptions::kernel.
int shell_on_program(const std::string& command_line, const Words& program, bool kernel);
int shell_on_process(pid_t pid, const Words& program, bool kernel);

}  // namespace utracefs::cli
