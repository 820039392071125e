#include "fs/function/function_word.h"

#include "fs/filter/glob.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

std::size_t find_single_colon(std::string_view word) {
  std::size_t at = word.find(':');
  while (at != std::string_view::npos && word.substr(at).starts_with("::")) {
    at = word.find(':', at + 2);
  }
  return at;
}

}  // namespace

bool FunctionPattern::matches(const FunctionModule& candidate) const {
  if (!module) return true;
  if (*module == "!*") return candidate.is_executable;
  std::string_view wanted = *module;
  const bool is_negated = skip_prefix(wanted, "!");
  if (!candidate.is_executable) wanted = wanted.substr(0, wanted.find(".so"));
  return glob_matches(wanted, candidate.name) != is_negated;
}

bool FunctionPattern::matches(const FunctionName& name) const {
  if (glob.empty() || glob_matches(glob, name.symbol)) return true;
  return !name.demangled.empty() &&
         (glob == name.demangled || glob_matches(glob, name.qualified) ||
          (glob.find('(') != std::string::npos && glob_matches(glob, name.demangled)));
}

FunctionWord FunctionWord::parse(std::string_view word) {
  FunctionWord result;
  result.removes = skip_prefix(word, "!");
  const std::size_t colon = find_single_colon(word);
  result.pattern.glob = word.substr(0, colon);
  if (colon == std::string_view::npos) return result;

  const std::string_view command = word.substr(colon + 1);
  const auto [name, parameter] = cut(command, ":");
  if (name != "mod") {
    result.command = command;
  } else if (parameter) {
    result.pattern.module = *parameter;
  }
  return result;
}

}  // namespace utracefs::fs
