#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "fs/function/function_word.h"
#include "probes/base/result.h"
#include "probes/symbol_map.h"

namespace utracefs::fs {

/// The content of `set_ftrace_filter` or one of its kin.
///
/// It holds names, so it still applies when a program is rebuilt. A pattern that names a module is
/// kept too, for the modules that come later.
class FunctionSet {
 public:
  static constexpr std::size_t kMaxPatterns = 1024;

  bool empty() const { return modules_.empty() && patterns_.empty(); }
  void clear() { *this = {}; }

  /// Fails with EINVAL if the pattern matches nothing and cannot wait for a module.
  Result<void> add(const FunctionPattern& pattern, const FunctionModules& modules);
  /// Fails with EINVAL if it matches no function and is not one that waits. Returns whether the
  /// set has changed.
  Result<bool> remove(const FunctionPattern& pattern, const FunctionModules& modules);
  /// Applies the kept patterns to the modules that are new to them.
  void catch_up(const FunctionModules& modules);

  /// The last time since this was called that a module had no match for a pattern that names it.
  std::string take_complaint() { return std::exchange(complaint_, {}); }

  bool has_any_of(const FunctionModule& module) const { return modules_.contains(module.name); }
  /// The best known of the function's names that is in the set, or null.
  const FunctionName* find(const Function& function) const;
  bool contains(const Function& function) const { return find(function) != nullptr; }
  /// A line for each name, in the order of `available_filter_functions`, and then one for each
  /// pattern that has matched nothing yet.
  std::string text(const probes::SymbolMap& symbols) const;

 private:
  struct Names {
    bool is_executable = false;
    std::unordered_set<std::string> symbols;
  };
  struct KeptPattern {
    FunctionPattern pattern;
    std::uint64_t next_serial = 0;  ///< It has seen the modules before this one.
    bool has_matched = false;
  };

  bool insert(const FunctionPattern& pattern, const FunctionModule& module);

  std::map<std::string, Names, std::less<>> modules_;  ///< None is empty.
  std::vector<KeptPattern> patterns_;
  std::string complaint_;
};

/// What a word that matches nothing fails with. It names the nearest functions.
Error no_function_matches(const FunctionPattern& pattern, const FunctionModules& modules);

}  // namespace utracefs::fs
