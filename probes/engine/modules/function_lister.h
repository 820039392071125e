#pragma once

#include <string>

#include "probes/code/code_map.h"
#include "probes/function_list.h"

namespace utracefs::probes {

/// Plans a patch for every function, so it belongs on a worker thread.
FunctionList list_functions(const CodeMap& code, std::string module);

/// Opens a file that no process need have loaded. An error's message names it.
Result<std::shared_ptr<const Image>> open_image(const std::string& path);
/// What a listing calls it.
std::string module_name(const Image& image);

}  // namespace utracefs::probes
