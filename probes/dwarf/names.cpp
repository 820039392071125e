#include "probes/dwarf/names.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "probes/elf/demangle.h"

namespace utracefs::probes::dwarf {
namespace {

bool name_has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

std::string without_unnamed_scopes(std::string_view name) {
  std::string text(name);
  for (const std::string_view scope : {"(anonymous namespace)::", "__cxx11::"}) {
    for (std::size_t at = 0; (at = text.find(scope, at)) != text.npos;) {
      text.erase(at, scope.size());
    }
  }
  return text;
}

/// Whether the name of an operator, whose brackets pair with nothing, starts at `at`.
bool starts_operator(std::string_view name, std::size_t at) {
  constexpr std::string_view kWord = "operator";
  if (!name.substr(at).starts_with(kWord) || (at != 0 && name[at - 1] != ':')) return false;
  const std::size_t next = at + kWord.size();
  return next < name.size() && name[next] != '_' &&
         std::isalnum(static_cast<unsigned char>(name[next])) == 0;
}

/// Drops template arguments. Rust's `<Type as Trait>::method` becomes `Type::method`.
std::string without_arguments(std::string_view name) {
  std::string text;
  int depth = 0;
  int shown_depth = name.starts_with('<') ? 1 : 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (depth == 0 && starts_operator(name, i)) {
      const std::size_t end =
          name.find_first_not_of("<>=-", i + std::string_view("operator").size());
      const bool is_bare = end == name.npos || !name.ends_with('>');
      std::string_view rest = name.substr(i, is_bare ? name.npos : name.rfind('<') - i);
      return text.append(rest);
    }
    if (name[i] == '<') {
      if (depth++ == shown_depth && text.ends_with("::")) text.resize(text.size() - 2);
    } else if (name[i] == '>' && depth > 0 && name[i - 1] != '-') {
      if (--depth == 0) shown_depth = 0;
    } else if (depth == 1 && name.substr(i).starts_with(" as ")) {
      shown_depth = 0;
    } else if (depth == shown_depth) {
      text += name[i];
    }
  }
  return text;
}

/// Only C++ puts parameters in a name, and only there does it end in them.
std::string without_parameters(const std::string& name) {
  const bool has_none = name.ends_with("operator()") || name.ends_with('>') || !name_has(name, "(");
  return qualified_name(has_none ? name + "()" : name);
}

}  // namespace

std::string short_name(std::string_view name) {
  if (name.find_first_of(":<([ ") == name.npos) return std::string(name);
  const std::string plain = without_arguments(without_parameters(without_unnamed_scopes(name)));
  const std::size_t scope_end = plain.rfind("::", plain.find("operator"));
  return without_blanks(scope_end == plain.npos ? plain : plain.substr(scope_end + 2));
}

bool is_called(std::string_view actual, std::string_view typed) {
  const std::string whole = without_unnamed_scopes(actual);
  const std::string scoped = without_parameters(whole);
  const std::string wanted = without_blanks(without_unnamed_scopes(typed));
  const std::size_t start = whole.find(scoped);
  return wanted == without_blanks(whole) || wanted == without_blanks(scoped) ||
         wanted == without_blanks(without_arguments(scoped)) ||
         (start != whole.npos && wanted == without_blanks(whole.substr(start)));
}

bool is_file(std::string_view path, std::string_view typed) {
  const std::string wanted = std::filesystem::path(typed).lexically_normal();
  if (wanted.empty() || !path.ends_with(wanted)) return false;
  return path.size() == wanted.size() ||
         (wanted.front() != '/' && path[path.size() - wanted.size() - 1] == '/');
}

SymbolRole role_of(std::string_view symbol) {
  // Rust's older mangling has dots of its own, and ends in a hash.
  const std::size_t hash = symbol.starts_with("_ZN") ? symbol.rfind("17h") : symbol.npos;
  const std::size_t dot = symbol.find('.', hash == symbol.npos ? 0 : hash);
  SymbolRole role{symbol.substr(0, dot)};
  const std::string_view suffixes = symbol.substr(role.function.size());
  const bool is_deleting_destructor = role.function.starts_with("_Z") &&
                                      role.function.ends_with("D0Ev") &&
                                      name_has(demangle(role.function), "~");
  role.is_fragment =
      is_deleting_destructor ||
      std::ranges::any_of(
          std::initializer_list<std::string_view>{".part", ".cold", "._omp_", ".resolver",
                                                  ".resume", ".destroy", ".cleanup", ".actor"},
          [&](auto suffix) { return name_has(suffixes, suffix); });
  role.may_drop_result = name_has(suffixes, ".isra");
  return role;
}

}  // namespace utracefs::probes::dwarf
