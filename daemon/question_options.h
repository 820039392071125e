#pragma once

#include <CLI/App.hpp>

#include "daemon/commands/questions.h"

namespace utracefs::cli {

/// An option or a positional argument that is a process id.
CLI::Option* add_pid_option(CLI::App& subcommand, const char* name, pid_t& pid,
                            const char* summary);

/// Adds `list`, `trace`, `graph` and `profile`, which fill in `request`.
void describe_questions(CLI::App& app, Request& request);

void add_kernel_flag(CLI::App& subcommand, bool& kernel);

}  // namespace utracefs::cli
