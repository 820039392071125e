#include <fmt/core.h>

#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/question_file.h"
#include "fs/files/source_questions.h"
#include "fs/function/function_word.h"
#include "fs/text/scan.h"
#include "probes/base/text.h"
#include "probes/function_list.h"

namespace utracefs::fs {
namespace {

std::string listed_function_lines(const probes::FunctionList& list,
                                  const FunctionPattern& pattern) {
  const std::string module = printable(list.module);
  std::string text = list.is_stripped ? fmt::format("# stripped {}\n", module) : "";
  for (const probes::ListedFunction& function : list.functions) {
    const FunctionName name(function.name);
    if (!pattern.matches(name)) continue;
    const char* const state = !function.takes_entry_probe    ? "refused"
                              : !function.takes_return_probe ? "entry-only"
                                                             : "ok";
    text += fmt::format("{}\t{}\t{}\t{:#x}\t{}\t{}\n", module, printable(name.symbol),
                        printable(name.readable()), function.file_offset, state,
                        printable(function.reason));
  }
  return text;
}

/// The question is `WHAT[<tab>GLOB]`.
QuestionFile::Work answer_on_functions(probes::Engine& engine, std::string_view question) {
  const auto [head, glob] = cut(question, "\t");
  const std::string what(question.empty() ? "!*" : head);
  const FunctionPattern pattern = {std::string(glob.value_or("")), what};
  std::vector<std::function<Result<probes::FunctionList>()>> listers;
  if (what.starts_with('/')) {
    listers.emplace_back([what] { return probes::list_functions(what); });
  } else {
    for (probes::BinaryStatus& binary : engine.binaries()) {
      if (pattern.matches(FunctionModule{0, binary.module, binary.is_executable, {}})) {
        listers.emplace_back(std::move(binary.judge_functions));
      }
    }
  }
  return [listers, pattern](const probes::KeepGoing&) -> Result<std::string> {
    if (listers.empty() && pattern.names_one_module()) {
      return Error{ENOENT, fmt::format("No target has loaded {}", *pattern.module)};
    }
    std::string text = "# MODULE\tSYMBOL\tNAME\tOFFSET\tSTATE\tREASON\n";
    for (const auto& lister : listers) {
      const Result<probes::FunctionList> list = lister();
      UTRACEFS_TRY(list);
      text += listed_function_lines(*list, pattern);
    }
    return text;
  };
}

}  // namespace

void add_function_list_file(Layout& layout, probes::Engine& engine, ErrorLog& log,
                            Workers& printers) {
  const QuestionFile::Answerer functions = [&engine](std::string_view question) {
    return answer_on_functions(engine, question);
  };
  const QuestionFile::Answerer source = [&engine](std::string_view question) {
    return answer_on_source(engine.symbols(), question);
  };
  layout.own.add<QuestionFile>("functions", functions, std::ref(log), std::ref(printers));
  // A download may take minutes, and is to hold up no reader of a trace.
  layout.own.add<QuestionFile>("source", source, std::ref(log));
}

}  // namespace utracefs::fs
