#include "probes/dwarf/describe.h"

#include <set>

#include "probes/dwarf/lines.h"
#include "probes/dwarf/types.h"
#include "probes/dwarf/variables.h"

namespace utracefs::probes::dwarf {
namespace {

void describe_locals(const Die& scope, int depth, FunctionDescription& description) {
  for (const Die& child : scope.children()) {
    if (child.tag() == DW_TAG_variable && !child.name().empty() && !child.flag(DW_AT_artificial)) {
      description.variables.push_back(describe_variable(child));
    } else if (child.tag() == DW_TAG_lexical_block && depth < kMaxNesting) {
      describe_locals(child, depth + 1, description);
    }
  }
}

void add_own_lines(const Site& site, const SourceLine& declared, std::set<std::uint32_t>& lines) {
  const Die owner = site.owner();
  const Die unit = owner.unit();
  for (const Row& row : Lines(unit).rows_of(owner)) {
    if (!row.is_statement || row.line < declared.line || lines.contains(row.line) ||
        unit.whole_path(row.file) != declared.file) {
      continue;
    }
    // The lines of a function further down, which has been inlined here, are not its own.
    const std::vector<Die> scopes = scopes_at(owner, row.address);
    if (std::ranges::none_of(scopes, [&](const Die& scope) {
          return scope.line() > declared.line && scope.line() <= row.line &&
                 scope.file() == declared.file;
        })) {
      lines.insert(row.line);
    }
  }
}

}  // namespace

FunctionDescription::Variable describe_variable(const Die& variable) {
  return {std::string(variable.name()), type_name(variable.type()),
          variable.tag() == DW_TAG_formal_parameter};
}

FunctionDescription describe_declaration(const Die& function) {
  FunctionDescription description;
  description.declared = {function.file(), function.line()};
  std::string parameters;
  for (const Die& parameter : parameters_of(function)) {
    const FunctionDescription::Variable variable = describe_variable(parameter);
    if (!variable.name.empty()) description.variables.push_back(variable);
    if (parameter.flag(DW_AT_artificial)) continue;
    parameters.append(parameters.empty() ? "" : ", ").append(variable.type);
    if (!variable.name.empty()) parameters.append(" ").append(variable.name);
  }
  description.signature =
      type_name(function.type()) + ' ' + function.scoped_name() + '(' + parameters + ')';
  return description;
}

FunctionDescription describe_copies(std::span<const Site> sites) {
  const auto described =
      std::ranges::find_if(sites, [](const Site& site) { return !site.scopes.empty(); });
  const Die function = described != sites.end() ? described->owner() : Die();
  FunctionDescription description = describe_declaration(function);
  describe_locals(function.origin(), 0, description);
  std::set<std::uint32_t> lines;
  for (const Site& site : sites) {
    ++(site.is_inlined ? description.inlined_copies : description.bodies);
    add_own_lines(site, description.declared, lines);
  }
  description.lines.assign(lines.begin(), lines.end());
  return description;
}

std::vector<std::string> list_source_files(DebugFiles& files) {
  std::set<std::string> paths;
  for (DebugFiles::Unit& unit : files.units()) {
    if (unit.die.ranges().empty()) continue;
    const Lines lines(unit.die);
    std::set<const char*> used;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const Row row = lines[i];
      if (files.is_code(row.address) && used.insert(row.file).second) {
        paths.insert(unit.die.whole_path(row.file));
      }
    }
  }
  return {paths.begin(), paths.end()};
}

}  // namespace utracefs::probes::dwarf
