#include <fmt/core.h>

#include <optional>
#include <utility>

#include "fs/files/catalog.h"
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

/// `utracefs/functions`. Each open file takes a question, `WHAT[<tab>GLOB]`, and gives its answer.
class FunctionListFile final : public File {
 public:
  FunctionListFile(probes::Engine& engine, ErrorLog& log, Workers& printers)
      : engine_(engine), log_(log), printers_(printers) {}

  Access access() const override { return Access::kStream; }
  bool needs_own_inode() const override { return true; }
  Result<std::unique_ptr<Handle>> open(int /*flags*/) override { return handle<Open>(*this); }

 private:
  class Open final : public Handle {
   public:
    explicit Open(FunctionListFile& file) : file_(file) {}

    Job<Result<std::size_t>> write(Request& request, std::string_view bytes) override {
      const auto [what, glob] = cut(cut(bytes, "\n").head, "\t");
      UTRACEFS_JOB_TRY(co_await ask(request, std::string(what), std::string(glob.value_or(""))));
      co_return bytes.size();
    }

    Job<Result<std::string>> read(Request& request, ReadRange range) override {
      if (!answer_) UTRACEFS_JOB_TRY(co_await ask(request, "!*", ""));
      std::string piece = answer_->substr(sent_, range.size);
      sent_ += piece.size();
      co_return std::move(piece);
    }

   private:
    Job<Result<void>> ask(Request& request, std::string what, std::string glob) {
      const std::function<Result<std::string>()> work = file_.answerer(what, glob);
      Result<std::string> answer = co_await request.offload(work, &file_.printers_);
      if (!answer) {
        if (!answer.error().message.empty()) file_.log_.add(printable(answer.error().message));
        co_return answer.error();
      }
      answer_ = *std::move(answer);
      sent_ = 0;
      co_return Result<void>();
    }

    FunctionListFile& file_;
    std::optional<std::string> answer_;
    std::size_t sent_ = 0;
  };

  /// Work for another thread.
  std::function<Result<std::string>()> answerer(const std::string& what,
                                                const std::string& glob) const {
    const FunctionPattern pattern = {glob, what};
    std::vector<std::function<Result<probes::FunctionList>()>> listers;
    if (what.starts_with('/')) {
      listers.emplace_back([what] { return probes::list_functions(what); });
    } else {
      for (probes::BinaryStatus& binary : engine_.binaries()) {
        if (pattern.matches(FunctionModule{0, binary.module, binary.is_executable, {}})) {
          listers.emplace_back(std::move(binary.judge_functions));
        }
      }
    }
    return [listers, pattern]() -> Result<std::string> {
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

  probes::Engine& engine_;
  ErrorLog& log_;
  Workers& printers_;
};

}  // namespace

void add_function_list_file(Layout& layout, probes::Engine& engine, ErrorLog& log,
                            Workers& printers) {
  layout.own.add<FunctionListFile>("functions", std::ref(engine), std::ref(log),
                                   std::ref(printers));
}

}  // namespace utracefs::fs
