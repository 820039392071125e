#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "fs/function/function.h"

namespace utracefs::fs {

/// `GLOB` or `GLOB:mod:MODULE`.
struct FunctionPattern {
  std::string glob;  ///< If empty, it matches all.
  /// A glob too. After `!` it means every other module, and `!*` means the executables.
  std::optional<std::string> module;

  bool matches(const FunctionModule& candidate) const;
  /// By its symbol, or its demangled name with or without the parameters.
  bool matches(const FunctionName& name) const;
  bool names_one_module() const {
    return module && module->find_first_of("*?[!") == std::string::npos;
  }
  std::string text() const { return module ? glob + ":mod:" + *module : glob; }

  /// Calls `visit` with each function and name that match.
  template <typename Visit>
  void for_each_match(const FunctionModule& candidate, Visit visit) const {
    if (!matches(candidate)) return;
    for (const auto& function : candidate.functions) {
      for (const FunctionName& name : function->names) {
        if (matches(name)) visit(function, name);
      }
    }
  }

  friend bool operator==(const FunctionPattern&, const FunctionPattern&) = default;
};

/// One word written to `set_ftrace_filter` or its kin: `[!]PATTERN[:COMMAND]`.
struct FunctionWord {
  /// The `::` of a C++ name does not start a command.
  static FunctionWord parse(std::string_view word);

  bool removes = false;
  FunctionPattern pattern;
  std::optional<std::string> command;  ///< With its parameters. It is never `mod`.
};

}  // namespace utracefs::fs
