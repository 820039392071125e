#include "fs/function/function_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "probes/base/text.h"
#include "probes/engine/modules/nearest_names.h"

namespace utracefs::fs {

Error no_function_matches(const FunctionPattern& pattern, const FunctionModules& modules) {
  std::vector<std::string_view> names;
  for (const auto& module : modules) {
    if (!pattern.matches(*module)) continue;
    for (const auto& function : module->functions) {
      for (const FunctionName& name : function->names) {
        names.emplace_back(name.qualified.empty() ? name.symbol : name.qualified);
      }
    }
  }
  std::string message = fmt::format("No function of {} matches {}",
                                    pattern.module.value_or("a target"), pattern.glob);
  const char* separator = ". The nearest are ";
  for (const std::string& name : probes::nearest_names(pattern.glob, names)) {
    message.append(std::exchange(separator, ", ")).append(name);
  }
  if (modules.empty()) message += fmt::format(". To wait for one, write {}:mod:*", pattern.glob);
  return {EINVAL, printable(message)};
}

bool FunctionSet::insert(const FunctionPattern& pattern, const FunctionModule& module) {
  Names* names = nullptr;
  pattern.for_each_match(module, [&](const auto& /*function*/, const FunctionName& name) {
    if (names == nullptr) names = &modules_[module.name];
    names->is_executable = module.is_executable;
    names->symbols.insert(name.symbol);
  });
  return names != nullptr;
}

Result<void> FunctionSet::add(const FunctionPattern& pattern, const FunctionModules& modules) {
  if (pattern.module) {
    std::erase_if(patterns_, [&](const KeptPattern& kept) { return kept.pattern == pattern; });
    if (patterns_.size() == kMaxPatterns) {
      return Error{ENOSPC, fmt::format("At most {} patterns may name a module", kMaxPatterns)};
    }
    patterns_.push_back({pattern});
    catch_up(modules);
    return {};
  }
  bool has_matched = false;
  for (const auto& module : modules) has_matched = insert(pattern, *module) || has_matched;
  if (!has_matched) return no_function_matches(pattern, modules);
  return {};
}

Result<bool> FunctionSet::remove(const FunctionPattern& pattern, const FunctionModules& modules) {
  catch_up(modules);
  bool has_changed = std::erase_if(patterns_, [&](const KeptPattern& kept) {
                       return kept.pattern == pattern;
                     }) != 0;
  bool has_matched = false;
  for (const auto& module : modules) {
    pattern.for_each_match(*module, [&](const auto& function, const FunctionName& /*name*/) {
      has_matched = true;
      const auto names = modules_.find(module->name);
      if (names == modules_.end()) return;
      for (const FunctionName& alias : function->names) {
        has_changed = names->second.symbols.erase(alias.symbol) != 0 || has_changed;
      }
    });
  }
  // It may have names of programs that have ended.
  for (auto& entry : modules_) {
    const std::string& name = entry.first;
    Names& names = entry.second;
    if (!pattern.matches(FunctionModule{0, name, names.is_executable, {}})) continue;
    if (std::ranges::any_of(modules, [&](const auto& module) { return module->name == name; })) {
      continue;
    }
    has_changed = std::erase_if(names.symbols,
                                [&](const std::string& symbol) {
                                  return pattern.matches(FunctionName(symbol));
                                }) != 0 ||
                  has_changed;
  }
  std::erase_if(modules_, [](const auto& module) { return module.second.symbols.empty(); });
  if (!has_matched && !has_changed) return no_function_matches(pattern, modules);
  return has_changed;
}

void FunctionSet::catch_up(const FunctionModules& modules) {
  for (KeptPattern& kept : patterns_) {
    const std::uint64_t first_new = kept.next_serial;
    for (const auto& module : modules) {
      if (module->serial < first_new) continue;
      if (insert(kept.pattern, *module)) {
        kept.has_matched = true;
      } else if (kept.pattern.names_one_module() && kept.pattern.matches(*module)) {
        complaint_ = no_function_matches(kept.pattern, {module}).message;
      }
      kept.next_serial = std::max(kept.next_serial, module->serial + 1);
    }
  }
}

const FunctionName* FunctionSet::find(const Function& function) const {
  const auto names = modules_.find(function.module);
  if (names == modules_.end()) return nullptr;
  const auto name = std::ranges::find_if(function.names, [&](const FunctionName& next) {
    return names->second.symbols.contains(next.symbol);
  });
  return name != function.names.end() ? &*name : nullptr;
}

std::string FunctionSet::text(const probes::SymbolMap& symbols) const {
  std::string text;
  const auto add_line = [&text](const std::string& symbol, const auto& module) {
    text += printable(symbol);
    text += module.second.is_executable ? "\n" : fmt::format(" [{}]\n", printable(module.first));
  };
  std::unordered_set<const std::string*> listed;
  if (!modules_.empty()) {
    symbols.for_each([&](const probes::SymbolInfo& symbol) {
      for (const auto& module : modules_) {
        if (module.second.is_executable ? !symbol.module.empty() : symbol.module != module.first) {
          continue;
        }
        const auto name = module.second.symbols.find(std::string(symbol.name));
        if (name == module.second.symbols.end()) continue;
        listed.insert(&*name);
        add_line(*name, module);
        break;
      }
    });
  }
  for (const auto& module : modules_) {
    std::set<std::string> rest;
    for (const std::string& symbol : module.second.symbols) {
      if (!listed.contains(&symbol)) rest.insert(symbol);
    }
    for (const std::string& symbol : rest) add_line(symbol, module);
  }
  for (auto kept = patterns_.rbegin(); kept != patterns_.rend(); ++kept) {
    if (!kept->has_matched) text += printable(kept->pattern.text()) + '\n';
  }
  return text;
}

}  // namespace utracefs::fs
