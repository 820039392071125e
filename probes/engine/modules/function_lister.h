#pragma once

#include <string>

#include "probes/code/code_map.h"
#include "probes/function_list.h"

namespace utracefs::probes {

/// Plans a patch for every function, so it belongs on a worker thread.
FunctionList list_functions(const CodeMap& code, std::string module);

}  // namespace utracefs::probes
