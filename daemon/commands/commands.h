#pragma once

#include <sys/types.h>

#include <string>

#include "daemon/system/process.h"

/// The subcommands. Each reports its own errors and returns an exit status.
namespace utracefs::cli {

int mount_in_foreground(const std::string& directory);
/// `source` is the first column of /proc/mounts.
int mount_in_background(const std::string& directory, const std::string& source = "utracefs");

/// These two replace the process, and so return only on failure. An empty `program` is $SHELL.
int run(const std::string& directory, const Words& program);
int enter(const std::string& directory, const Words& program);

int attach(const std::string& directory, pid_t pid);
int detach(const std::string& directory, pid_t pid);

int shell_on_program(const std::string& command_line, const Words& program);
int shell_on_process(pid_t pid, const Words& program);

}  // namespace utracefs::cli
