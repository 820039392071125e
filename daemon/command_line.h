#pragma once

#include "daemon/commands/commands.h"

namespace utracefs::cli {

/// Does what the arguments after the program's name ask for. Returns the exit status.
int run_command_line(Words arguments);

}  // namespace utracefs::cli
