#include "fs/function/function.h"

#include <fmt/core.h>

#include <utility>

#include "fs/output/symbol_lists.h"
#include "probes/base/text.h"
#include "probes/elf/demangle.h"

namespace utracefs::fs {

FunctionName::FunctionName(std::string name)
    : symbol(std::move(name)), demangled(probes::demangle(symbol)) {
  if (!demangled.empty()) qualified = probes::qualified_name(demangled);
}

std::string Function::columns() const {
  return fmt::format("{}\t{}\t{}", printable(module), printable(names[0].symbol),
                     printable(names[0].readable()));
}

void FunctionModule::add(std::span<const probes::FunctionMatch> matches) {
  std::shared_ptr<Function> function;
  for (const probes::FunctionMatch& match : matches) {
    if (is_cold_part(match.name)) continue;
    if (!function || function->address != match.address.value) {
      function = std::make_shared<Function>(Function{match.address.value, name, {}, is_executable});
      functions.push_back(function);
    }
    function->names.emplace_back(match.name);
    for (const auto& [symbol, landmark] : libc::kLandmarks) {
      if (symbol != match.name || function->landmark != libc::Landmark::kNone) continue;
      function->landmark = landmark;
      landmarks.push_back(function);
    }
  }
}

}  // namespace utracefs::fs
