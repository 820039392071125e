#include "fs/files/source_questions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "fs/filter/glob.h"
#include "fs/function/function_word.h"
#include "fs/text/scan.h"
#include "probes/base/text.h"
#include "probes/dwarf/source.h"
#include "probes/engine/modules/function_lister.h"

namespace utracefs::fs {
namespace {

/// One question about one module.
struct SourceInquiry {
  /// Adds a row of the answer.
  template <typename... Columns>
  void row(const Columns&... columns) const {
    out += printable(module.module);
    (out.append("\t").append(printable(fmt::to_string(columns))), ...);
    out += '\n';
  }
  bool wants(std::string_view text) const { return detail.empty() || glob_matches(detail, text); }
  probes::DebugSource& source() const { return *module.source; }

  const probes::ModuleSource& module;
  const std::string& detail;
  const probes::KeepGoing& keep_going;
  std::string& out;
};

Result<void> add_signatures(const SourceInquiry& inquiry) {
  // A debug file that is still to be fetched may have more symbols.
  UTRACEFS_TRY(inquiry.source().declarations({}, inquiry.keep_going));
  const FunctionPattern pattern{inquiry.detail, {}};
  std::vector<std::string_view> names;
  std::vector<probes::ImageAddress> addresses;
  for (const probes::Symbol& symbol : inquiry.source().image().symbols()) {
    if (symbol.kind != probes::Symbol::Kind::kFunction ||
        !pattern.matches(FunctionName(std::string(symbol.name)))) {
      continue;
    }
    names.push_back(symbol.name);
    addresses.push_back(symbol.address);
  }
  const auto declarations = inquiry.source().declarations(addresses, inquiry.keep_going);
  UTRACEFS_TRY(declarations);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto& [where, signature] = (*declarations)[i];
    if (!signature.empty()) inquiry.row(names[i], where.file, where.line, signature);
  }
  return {};
}

Result<void> add_source_files(const SourceInquiry& inquiry) {
  const auto files = inquiry.source().files(inquiry.keep_going);
  UTRACEFS_TRY(files);
  for (const std::string& file : *files) {
    if (inquiry.wants(file) || inquiry.wants(base_name(file))) inquiry.row(file);
  }
  return {};
}

Result<void> add_function_lines(const SourceInquiry& inquiry) {
  const FunctionWord word = FunctionWord::parse(inquiry.detail);
  const auto lines =
      word.command ? inquiry.source().lines_of(*word.command, word.pattern.glob, inquiry.keep_going)
                   : inquiry.source().lines_of(inquiry.detail, "", inquiry.keep_going);
  UTRACEFS_TRY(lines);
  for (const auto& [where, variables] : *lines) {
    inquiry.row(where.file, where.line, fmt::format("{}", fmt::join(variables, "; ")));
  }
  return {};
}

Result<void> add_markers(const SourceInquiry& inquiry) {
  const probes::Image& image = inquiry.source().image();
  std::map<std::string, std::vector<probes::Marker>> by_name;
  for (const probes::Marker& marker : probes::read_markers(image)) {
    const std::string name = marker.provider + ':' + marker.name;
    if (inquiry.wants(name) || inquiry.wants(marker.name)) by_name[name].push_back(marker);
  }
  for (const auto& [name, sites] : by_name) {
    std::vector<std::string> types;
    while (types.size() < sites.front().arguments.size()) {
      using Kind = probes::ValueType::Kind;
      const auto value = probes::marker_argument(image, sites.front(), types.size() + 1);
      const Kind kind = value ? value->type.kind : Kind::kUnsigned;
      const char letter = kind == Kind::kFloat ? 'f' : kind == Kind::kSigned ? 's' : 'u';
      types.push_back(value ? fmt::format("{}{}", letter, value->type.size * 8) : "?");
    }
    inquiry.row(name, sites.size(), fmt::format("{}", fmt::join(types, " ")));
  }
  return {};
}

Result<void> add_line_of_code(const SourceInquiry& inquiry) {
  const auto [name, rest] = cut(inquiry.detail, "+");
  const auto offset = parse_unsigned(cut(rest.value_or("0"), "/").head);
  if (!offset) return Error{EINVAL, "Give SYMBOL or SYMBOL+OFFSET"};
  const auto symbol = inquiry.source().image().find(name);
  UTRACEFS_TRY(symbol);
  const auto line = inquiry.source().line_at((*symbol)->address + *offset, inquiry.keep_going);
  UTRACEFS_TRY(line);
  if (line->line != 0) inquiry.row(line->file, line->line);
  return {};
}

struct SourceTopic {
  std::string_view name;
  std::string_view columns;
  Result<void> (*add_rows)(const SourceInquiry&);
};

constexpr std::array<SourceTopic, 5> kSourceTopics = {{
    {"signatures", "SYMBOL\tFILE\tLINE\tSIGNATURE", add_signatures},
    {"files", "FILE", add_source_files},
    {"lines", "FILE\tLINE\tVARIABLES", add_function_lines},
    {"markers", "MARKER\tSITES\tARGUMENTS", add_markers},
    {"where", "FILE\tLINE", add_line_of_code},
}};

/// Fails only if no module has an answer, with the most telling reason.
Result<std::string> inquire(const SourceTopic& topic, std::span<const probes::ModuleSource> modules,
                            const std::string& detail, const probes::KeepGoing& keep_going) {
  std::string text = fmt::format("# MODULE\t{}\n", topic.columns);
  std::optional<Error> failure;
  bool is_answered = modules.empty();
  for (const probes::ModuleSource& module : modules) {
    const Result<void> added = topic.add_rows({module, detail, keep_going, text});
    if (!added && added.error().code == EINTR) return added.error();
    if (!added && (!failure || added.error().cause == Cause::kAmbiguousSymbol)) {
      failure = added.error();
    }
    is_answered = is_answered || added;
  }
  if (failure && !is_answered) return *failure;
  return text;
}

}  // namespace

QuestionFile::Work answer_on_source(const probes::SymbolMap& symbols, std::string_view question) {
  const auto [what, rest] = cut(question, "\t");
  const auto [name, detail] = cut(rest.value_or(kSourceTopics.front().name), "\t");
  const auto* const topic = std::ranges::find(kSourceTopics, name, &SourceTopic::name);
  const FunctionPattern pattern{"", std::string(what.empty() ? "!*" : what)};
  std::vector<probes::ModuleSource> modules = symbols.sources();
  std::erase_if(modules, [&](const probes::ModuleSource& module) {
    return !pattern.matches(FunctionModule{0, module.module, module.is_executable, {}});
  });
  return [topic, pattern, modules, detail = std::string(detail.value_or(""))](
             const probes::KeepGoing& keep_going) -> Result<std::string> {
    if (topic == kSourceTopics.end()) {
      return Error{EINVAL, "The topics are signatures, files, lines, markers and where"};
    }
    if (pattern.module->starts_with('/')) {
      const auto image = probes::open_image(*pattern.module);
      UTRACEFS_TRY(image);
      const probes::ModuleSource file{probes::module_name(**image), false,
                                      std::make_shared<probes::DebugSource>(*image)};
      return inquire(*topic, {&file, 1}, detail, keep_going);
    }
    if (modules.empty() && pattern.names_one_module()) {
      return Error{ENOENT, fmt::format("No target has loaded {}", *pattern.module)};
    }
    return inquire(*topic, modules, detail, keep_going);
  };
}

}  // namespace utracefs::fs
