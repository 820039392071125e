#include <algorithm>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/text/file_value.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

class TracingOnFile final : public TextFile {
 public:
  TracingOnFile(Instance& instance, DrainAccess& drain, const PageReaders& readers)
      : instance_(instance), drain_(drain), readers_(readers) {}

  Job<Result<std::string>> read(Request& request) override {
    UTRACEFS_JOB_TRY(co_await drain_.settle_tracing(request, instance_));
    co_return switch_text(instance_.tracing_on());
  }

  Job<Result<void>> write(Request& request, std::string_view text) override {
    const Result<std::uint64_t> number = parse_file_number(text);
    if (!number) co_return number.error();
    instance_.set_tracing_on(*number != 0);
    if (*number == 0) co_await readers_.wait_for_recorders(request);
    co_return Result<void>();
  }

 private:
  Instance& instance_;
  DrainAccess& drain_;
  const PageReaders& readers_;
};

class ClockFile final : public SettledFile {
 public:
  ClockFile(Instance& instance, DrainAccess& drain)
      : SettledFile(drain, Reading::kAtOnce), instance_(instance) {}

 private:
  std::string show() override { return instance_.clock().choices(); }
  Result<void> change(std::string_view text) override { return instance_.set_clock(trim(text)); }

  Instance& instance_;
};

/// `options/NAME`, or with no option, `trace_options`.
class OptionsFile final : public SettledFile {
 public:
  OptionsFile(Instance& instance, const OptionName* option, Arming& arming,
              FunctionTracing& tracing, DrainAccess& drain)
      : SettledFile(drain, Reading::kAtOnce),
        instance_(instance),
        option_(option),
        arming_(arming),
        tracing_(tracing) {}

  Job<Result<void>> write(Request& request, std::string_view text) override {
    const bool had_stacks = instance_.options().function_stack_trace;
    const bool had_sleep = instance_.options().sleep_time;
    UTRACEFS_JOB_TRY(co_await SettledFile::write(request, text));
    tracing_.review_profile();
    if (instance_.options().function_stack_trace != had_stacks) tracing_.retract();
    if (instance_.options().sleep_time != had_sleep)
      UTRACEFS_JOB_TRY(co_await tracing_.apply(request));
    co_return co_await arming_.apply(request);
  }

 private:
  std::string show() override {
    if (option_ != nullptr) return switch_text(instance_.options().*option_->value);
    std::string text;
    for (const OptionName& option : kOptionNames) {
      if (!is_listed(option)) continue;
      text.append(instance_.options().*option.value ? "" : "no").append(option.name).append("\n");
    }
    return text;
  }

  Result<void> change(std::string_view text) override {
    if (option_ == nullptr) return change_by_name(trim(text));
    const Result<bool> on = parse_switch(text);
    UTRACEFS_TRY(on);
    return set(*option_, *on);
  }

  Result<void> change_by_name(std::string_view name) {
    const bool on = !skip_prefix(name, "no");
    const auto* option = std::ranges::find(kOptionNames, name, &OptionName::name);
    if (option == kOptionNames.end() || !is_listed(*option)) return Error{};
    return set(*option, on);
  }

  bool is_listed(const OptionName& option) const {
    return !option.tracer || option.tracer == instance_.tracer();
  }

  Result<void> set(const OptionName& option, bool on) {
    instance_.set_option(option.value, on);
    return {};
  }

  Instance& instance_;
  const OptionName* option_;
  Arming& arming_;
  FunctionTracing& tracing_;
};

/// The engine has given its notices by the time that it has caught up.
class ErrorLogFile final : public TextFile {
 public:
  ErrorLogFile(Instance& instance, DrainAccess& drain)
      : log_(instance.error_log()), drain_(drain) {}

  Job<Result<std::string>> read(Request& request) override {
    UTRACEFS_JOB_TRY(co_await drain_.catch_up(request));
    co_return log_.text();
  }
  Job<Result<void>> write(Request& /*request*/, std::string_view /*text*/) override {
    return finished();
  }

  Job<Result<void>> truncate(Request& request) override {
    UTRACEFS_JOB_TRY(co_await drain_.catch_up(request));
    log_.clear();
    co_return Result<void>();
  }

 private:
  ErrorLog& log_;
  DrainAccess& drain_;
};

}  // namespace

void add_control_files(Layout& layout, Instance& top, Arming& arming, FunctionTracing& tracing,
                       DrainAccess& drain, const PageReaders& readers) {
  layout.instance.add<TracingOnFile>("tracing_on", std::ref(drain), std::cref(readers));
  layout.instance.add<ClockFile>("trace_clock", std::ref(drain));
  layout.instance.add<OptionsFile>("trace_options", nullptr, std::ref(arming), std::ref(tracing),
                                   std::ref(drain));
  for (const OptionName& option : kOptionNames) {
    layout.options.add<OptionsFile>(std::string(option.name), &option, std::ref(arming),
                                    std::ref(tracing), std::ref(drain));
  }
  static constexpr OptionName kEscapeStrings = {"escape_strings", &Options::escape_strings};
  layout.own.add<OptionsFile>("escape_strings", std::ref(top), &kEscapeStrings, std::ref(arming),
                              std::ref(tracing), std::ref(drain));
  static constexpr OptionName kDemangle = {"demangle", &Options::demangle};
  layout.own.add<OptionsFile>("demangle", std::ref(top), &kDemangle, std::ref(arming),
                              std::ref(tracing), std::ref(drain));
  layout.instance.add<ErrorLogFile>("error_log", std::ref(drain));

  layout.root.add_report("printk_formats", constant_text(""));
}

}  // namespace utracefs::fs
