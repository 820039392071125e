#pragma once

#include <string>

#include "daemon/commands/questions.h"

namespace utracefs::cli {

/// `list` with a topic. `file` is an absolute path, or empty for the subject's modules.
int list_source(const Request& request, const std::string& file);

}  // namespace utracefs::cli
