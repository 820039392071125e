#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "probes/libc/landmarks.h"
#include "probes/status.h"

namespace utracefs::fs {

/// One symbol of a function. It is a target's text, and so untrusted.
struct FunctionName {
  explicit FunctionName(std::string name);

  const std::string& readable() const { return demangled.empty() ? symbol : demangled; }

  std::string symbol;
  std::string demangled;  ///< Empty unless the symbol is mangled.
  std::string qualified;  ///< `demangled` without its parameters.
};

/// Something that the function tracers can trace. It never changes.
struct Function {
  std::uint64_t address = 0;  ///< In the SymbolMap.
  std::string module;
  std::vector<FunctionName> names;  ///< The best known first.
  bool is_in_executable = false;
  libc::Landmark landmark = libc::Landmark::kNone;

  /// `MODULE SYMBOL NAME`, printable and with tabs between them.
  std::string columns() const;
};

/// The functions of one binary, in address order.
struct FunctionModule {
  std::uint64_t serial = 0;  ///< Later modules have higher ones.
  std::string name;
  bool is_executable = false;
  std::vector<std::shared_ptr<const Function>> functions;
  std::vector<std::shared_ptr<const Function>> landmarks = {};  ///< Those of them that are.

  /// Gathers the names, which are in address order, of each address. Demangles them all.
  void add(std::span<const probes::FunctionMatch> matches);
};

using FunctionModules = std::vector<std::shared_ptr<const FunctionModule>>;

}  // namespace utracefs::fs
