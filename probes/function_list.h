#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "probes/base/result.h"

/// Which functions a binary has, and which of them can be probed. Names are untrusted text.
namespace utracefs::probes {

struct ListedFunction {
  std::string name;
  std::uint64_t file_offset = 0;
  bool takes_entry_probe = true;
  bool takes_return_probe = true;
  std::string reason;  ///< Why it does not take one of them.
};

struct FunctionList {
  std::string module;        ///< As in SymbolLocation.
  bool is_stripped = false;  ///< Only its exported functions are known.
  /// In address order, once for each name. Each is judged alone, with no other probe near it.
  std::vector<ListedFunction> functions;
};

/// Analyses a file, which no process need have loaded. It blocks, and is for any thread.
Result<FunctionList> list_functions(const std::string& path);

}  // namespace utracefs::probes
