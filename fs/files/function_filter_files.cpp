#include <algorithm>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/output/symbol_lists.h"
#include "fs/text/scan.h"
#include "fs/tree/command_file.h"

namespace utracefs::fs {
namespace {

enum class SetRole : std::uint8_t { kFilter, kNotrace, kGraphFunction, kGraphNotrace };

/// `set_ftrace_filter`, `set_ftrace_notrace`, `set_graph_function` or `set_graph_notrace`.
class FunctionSetFile final : public CommandFile {
 public:
  FunctionSetFile(Instance& instance, SetRole role, const FunctionServices& services)
      : instance_(instance), role_(role), services_(services) {}

  bool writes_may_wait() const override { return true; }

  Job<Result<void>> truncate(Request& /*request*/) override {
    set().clear();
    return finished();
  }

  Result<std::unique_ptr<Handle>> open(int flags) override {
    return handle<Open>(*this, opens_to_truncate(flags));
  }
  std::unique_ptr<CommandRunner> runner(pid_t /*writer*/) override {
    return std::make_unique<Runner>(*this);
  }

  Job<Result<std::string>> read(Request& request) override {
    if (!set().empty()) UTRACEFS_JOB_TRY(co_await tracing().refresh(request));
    if (request.is_orphaned()) co_return Error{ENODEV, {}};
    set().catch_up(tracing().modules());
    std::string text = role_ == SetRole::kFilter || role_ == SetRole::kGraphFunction
                           ? "#### all functions enabled ####\n"
                           : "#### no functions disabled ####\n";
    if (!set().empty()) {
      const std::function<Result<std::string>()> print =
          [copy = set(), symbols = &instance_.symbols()] { return copy.text(*symbols); };
      Result<std::string> lines = co_await request.offload(print, &services_.printers);
      if (!lines) co_return lines.error();
      text = *std::move(lines);
    }
    if (role_ != SetRole::kFilter || request.is_orphaned() || commands().empty()) co_return text;
    const Result<DrainLock::Guard> guard = co_await services_.drain.settle(request);
    if (!guard) co_return guard.error();
    co_return text + commands().text();
  }

 private:
  /// Probes follow the set after each write. They do not follow a truncation until the file is
  /// closed, or `echo f > set_ftrace_filter` would trace all functions for a moment.
  class Open final : public CommandHandle {
   public:
    Open(FunctionSetFile& file, bool has_truncated)
        : CommandHandle(file), tracing_(file.tracing()), is_unapplied_(has_truncated) {}
    ~Open() override {
      if (is_unapplied_) tracing_.apply_soon();
    }

    Job<Result<std::size_t>> write(Request& request, std::string_view bytes) override {
      const Result<std::size_t> written = co_await CommandHandle::write(request, bytes);
      is_unapplied_ = false;
      UTRACEFS_JOB_TRY(co_await tracing_.apply(request));
      co_return written;
    }

    Job<Result<void>> flush(Request& request) override {
      if (!has_unfinished_line()) co_return Result<void>();
      const Result<void> flushed = co_await CommandHandle::flush(request);
      UTRACEFS_JOB_TRY(co_await tracing_.apply(request));
      co_return flushed;
    }

   private:
    FunctionTracing& tracing_;
    bool is_unapplied_;
  };

  class Runner final : public CommandRunner {
   public:
    explicit Runner(FunctionSetFile& file) : file_(file) {}

    Job<Result<void>> run(Request& request, std::string_view line) override {
      if (!std::exchange(has_refreshed_, true)) {
        UTRACEFS_JOB_TRY(co_await file_.tracing().refresh(request));
      }
      for (const std::string_view word : split_words(line)) {
        if (request.is_due()) UTRACEFS_JOB_TRY(co_await request.give_way());
        const Result<void> result = co_await file_.take(request, FunctionWord::parse(word));
        if (result) continue;
        if (!result.error().message.empty())
          file_.instance_.error_log().add(result.error().message);
        co_return result;
      }
      co_return Result<void>();
    }
    void on_refused(std::string_view /*command*/) override {}

   private:
    FunctionSetFile& file_;
    bool has_refreshed_ = false;
  };

  Job<Result<void>> take(Request& request, FunctionWord word) {
    if (request.is_orphaned()) co_return Error{ENODEV, {}};
    if (!word.command) co_return edit_set(std::move(word));
    if (role_ != SetRole::kFilter) co_return Error{EINVAL, "Only set_ftrace_filter takes commands"};
    const std::function<Result<void>()> edit = [&] {
      return commands().edit(word, tracing().modules());
    };
    UTRACEFS_JOB_TRY(co_await change_settled(request, services_.drain, edit));
    co_return co_await services_.arming.apply(request);
  }

  Result<void> edit_set(FunctionWord word) {
    const bool is_for_graph = role_ == SetRole::kGraphFunction || role_ == SetRole::kGraphNotrace;
    if (const auto index = parse_unsigned(word.pattern.glob); index && !is_for_graph) {
      const auto pattern = available_function(*index);
      if (!pattern) return Error{EINVAL, "available_filter_functions has no line of that number"};
      word.pattern.glob = *pattern;
    }
    if (!word.removes) return set().add(word.pattern, tracing().modules());
    const Result<bool> has_changed = set().remove(word.pattern, tracing().modules());
    UTRACEFS_TRY(has_changed);
    if (is_for_graph && !*has_changed) return Error{EINVAL, "The file lists no such function"};
    return {};
  }

  /// The name on a line of `available_filter_functions`, counted from 1.
  std::optional<std::string> available_function(std::uint64_t number) const {
    const std::string text = function_lines(instance_.symbols());
    const std::vector<std::string_view> lines = split(text, '\n');
    if (number == 0 || number >= lines.size()) return std::nullopt;
    return std::string(cut(lines[number - 1], " ").head);
  }

  FunctionTracing& tracing() const { return services_.tracing; }
  FunctionCommands& commands() const { return *tracing().of(instance_).commands; }
  FunctionSet& set() const {
    if (role_ == SetRole::kGraphFunction) return tracing().graph_functions;
    if (role_ == SetRole::kGraphNotrace) return tracing().graph_notrace;
    FunctionTracing::Choice& choice = tracing().of(instance_);
    return role_ == SetRole::kFilter ? choice.filter : choice.notrace;
  }

  Instance& instance_;
  SetRole role_;
  FunctionServices services_;
};

}  // namespace

void add_function_filter_files(Layout& layout, Instance& top, const FunctionServices& services) {
  layout.instance.add<FunctionSetFile>("set_ftrace_filter", SetRole::kFilter, services);
  layout.instance.add<FunctionSetFile>("set_ftrace_notrace", SetRole::kNotrace, services);
  layout.root.add<FunctionSetFile>("set_graph_function", std::ref(top), SetRole::kGraphFunction,
                                   services);
  layout.root.add<FunctionSetFile>("set_graph_notrace", std::ref(top), SetRole::kGraphNotrace,
                                   services);
}

}  // namespace utracefs::fs
