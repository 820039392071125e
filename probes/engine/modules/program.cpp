#include "probes/engine/modules/program.h"

#include <fmt/core.h>

namespace utracefs::probes {
namespace {

bool names_file(std::string_view name, std::string_view file) {
  if (!file.starts_with(name)) return false;
  const std::string_view rest = file.substr(name.size());
  return rest.empty() || rest == ".so" || rest.starts_with(".so.") ||
         (rest.front() == '.' && name.find(".so") != std::string_view::npos);
}

}  // namespace

std::string_view Module::name() const { return executable ? binary->name : binary->library_name(); }

bool Module::is_called(std::string_view text) const {
  return names_file(text, binary->name) || names_file(text, image().soname()) ||
         names_file(text, alias);
}

std::string Module::describe(ImageAddress address) const {
  const Symbol* symbol = image().symbol_at(address);
  if (symbol == nullptr) return fmt::format("{}:{:#x}", name(), address.value);
  return fmt::format("{}:{}+{:#x}", name(), symbol->name, address - symbol->address);
}

Error Program::explain(Error error, ProgramAddress at) const {
  error.message = fmt::format("{}: {}", modules[at.module].describe(at.address), error.message);
  return error;
}

}  // namespace utracefs::probes
