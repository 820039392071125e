#include "probes/dwarf/describe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "probes/base/text.h"
#include "probes/dwarf/lines.h"
#include "probes/dwarf/types.h"
#include "probes/dwarf/variables.h"
#include "probes/elf/demangle.h"

namespace utracefs::probes::dwarf {
namespace {

std::string with_type(const Die& die, std::string_view name) {
  std::string type = type_name(die.type());
  if (name.empty()) return type;
  const std::size_t stars = type.find_last_not_of("*&") + 1;
  return fmt::format("{} {}{}", type.substr(0, stars), type.substr(stars), name);
}

std::string signature_of(const Die& function) {
  std::vector<std::string> parameters;
  for (const Die& parameter : parameters_of(function)) {
    if (!parameter.flag(DW_AT_artificial)) {
      parameters.push_back(with_type(parameter, parameter.name()));
    }
  }
  for (const Die& child : function.origin().children()) {
    if (child.tag() == DW_TAG_unspecified_parameters) parameters.emplace_back("...");
  }
  // Asking the entries for its scope would walk the unit again for each function.
  const std::string whole = qualified_name(demangle(function.linkage_name()));
  return fmt::format("{}({})", with_type(function, whole.empty() ? function.name() : whole),
                     fmt::join(parameters, ", "));
}

std::vector<std::string> variables_at(Index& index, std::span<const Site> sites,
                                      const KeepGoing& keep_going) {
  std::vector<std::string> common;
  for (const Site& site : sites) {
    Variables here(index, site, false, keep_going);
    std::set<std::string_view> seen;
    std::vector<std::string> available;
    for (const Die& variable : here.in_scope()) {
      if (seen.insert(variable.name()).second && here.is_available(variable)) {
        available.push_back(with_type(variable, variable.name()));
      }
    }
    if (&site == sites.data()) common = available;
    std::erase_if(common, [&](const std::string& variable) {
      return std::ranges::find(available, variable) == available.end();
    });
  }
  return common;
}

/// The lines from `start` on that have a statement among the code of these copies of a function.
std::set<std::uint32_t> lines_within(std::span<const Site> copies, const SourceLine& start) {
  std::set<std::uint32_t> lines;
  for (const Site& copy : copies) {
    const Die unit = copy.owner().unit();
    for (const Row& row : Lines(unit).rows_of(copy.owner())) {
      if (row.is_statement && row.line >= start.line && !lines.contains(row.line) &&
          unit.whole_path(row.file) == start.file) {
        lines.insert(row.line);
      }
    }
  }
  return lines;
}

}  // namespace

Result<std::vector<Declaration>> describe_functions(Index& index,
                                                    std::span<const ImageAddress> functions,
                                                    const KeepGoing& keep_going) {
  std::vector<Declaration> declarations;
  for (const ImageAddress address : functions) {
    UTRACEFS_TRY(check_in(keep_going, fmt::format("reading signatures: {}%",
                                                  declarations.size() * 100 / functions.size())));
    Declaration& declaration = declarations.emplace_back();
    if (const Result<Die> function = index.function_at(address)) {
      declaration = {{function->file(), function->line()}, signature_of(*function)};
    }
  }
  return declarations;
}

Result<std::vector<LineVariables>> describe_lines(Index& index, std::string_view name,
                                                  std::string_view file,
                                                  const KeepGoing& keep_going) {
  const Result<Sites> copies =
      function_sites(index.files().image(), &index, name, file, keep_going);
  UTRACEFS_TRY(copies);
  const auto described = std::ranges::find_if(
      copies->sites, [](const Site& site) { return site.owner().line() != 0; });
  if (described == copies->sites.end()) {
    return Error{ENOENT, fmt::format("no debug information describes {}", printable(name))};
  }
  const SourceLine start{described->owner().file(), described->owner().line()};
  std::vector<LineVariables> lines;
  for (const std::uint32_t line : lines_within(copies->sites, start)) {
    const Result<Sites> found = line_sites(index, start.file, line, keep_going);
    if (!found && found.error().code == EINTR) return found.error();
    // The lines of a function further down, which has been inlined here, are not its own.
    const auto is_own = [&](const Site& site) { return site.owner().line() == start.line; };
    if (!found || std::ranges::none_of(found->sites, is_own)) continue;
    lines.push_back({{start.file, line}, variables_at(index, found->sites, keep_going)});
  }
  return lines;
}

Result<std::set<std::string>> list_source_files(DebugFiles& files, const KeepGoing& keep_going) {
  std::set<std::string> paths;
  for (const DebugFiles::Unit& unit : files.units()) {
    UTRACEFS_TRY(check_in(keep_going, "reading line tables"));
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
  return paths;
}

SourceLine find_line(Index& index, ImageAddress address) {
  if (const Result<Die> function = index.function_at(address)) {
    if (function->entry() == address && function->line() != 0) {
      return {function->file(), function->line()};
    }
    for (const Die& scope : scopes_at(*function, address)) {
      if (const auto line = scope.number(DW_AT_call_line)) {
        return {scope.file(DW_AT_call_file), static_cast<std::uint32_t>(*line)};
      }
    }
  }
  const DebugFiles::Unit* unit = index.files().unit_at(address);
  const auto row = unit != nullptr ? Lines(unit->die).row_at(address) : std::nullopt;
  return row ? SourceLine{unit->die.whole_path(row->file), row->line} : SourceLine{};
}

}  // namespace utracefs::probes::dwarf
