#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// What debug information says, for people to read. All its text is untrusted.
namespace utracefs::probes {

struct SourceLine {
  std::string file;
  std::uint32_t line = 0;  ///< 0 if it is not known.
};

struct Declaration {
  SourceLine where;
  std::string signature;  ///< Empty if nothing describes the function.
};

/// A line that takes a probe.
struct LineVariables {
  SourceLine where;
  /// Those that can be read at every copy of it, each as "TYPE NAME".
  std::vector<std::string> variables;
};

}  // namespace utracefs::probes
