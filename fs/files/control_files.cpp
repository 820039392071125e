#include <algorithm>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/value_file.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

class TracingOnFile final : public NumberFile {
 public:
  explicit TracingOnFile(Instance& instance) : instance_(instance) {}

  Result<std::string> read() override {
    const Tracer::Lock lock(instance_.tracer());
    return std::string(instance_.tracing_on() ? "1\n" : "0\n");
  }

 protected:
  void set(std::uint64_t number, Done done) override {
    const Tracer::Lock lock(instance_.tracer());
    instance_.set_tracing_on(number != 0);
    done({});
  }

 private:
  Instance& instance_;
};

class ClockFile final : public TextFile {
 public:
  explicit ClockFile(Instance& instance) : instance_(instance) {}

  Result<std::string> read() override { return instance_.clock().choices(); }

  void write(std::string_view text, Done done) override {
    const Tracer::Lock lock(instance_.tracer());
    done(instance_.set_clock(trim(text)));
  }

 private:
  Instance& instance_;
};

void change_option(Instance& instance, const OptionName& option, bool on, Done done) {
  {
    const Tracer::Lock lock(instance.tracer());
    instance.set_option(option.value, on);
  }
  instance.tracer().apply(std::move(done));
}

class OptionFile final : public SwitchFile {
 public:
  OptionFile(Instance& instance, const OptionName* option)
      : instance_(instance), option_(*option) {}

  Result<std::string> read() override { return shown(instance_.options().*option_.value); }

 protected:
  void turn(bool on, Done done) override { change_option(instance_, option_, on, std::move(done)); }

 private:
  Instance& instance_;
  const OptionName& option_;
};

class TraceOptionsFile final : public TextFile {
 public:
  explicit TraceOptionsFile(Instance& instance) : instance_(instance) {}

  Result<std::string> read() override {
    std::string text;
    for (const OptionName& option : kOptionNames) {
      text.append(instance_.options().*option.value ? "" : "no").append(option.name).append("\n");
    }
    return text;
  }

  void write(std::string_view text, Done done) override {
    std::string_view name = trim(text);
    const bool on = !skip_prefix(name, "no");
    const auto* option = std::ranges::find(kOptionNames, name, &OptionName::name);
    if (option == kOptionNames.end()) {
      done(Error{});
    } else {
      change_option(instance_, *option, on, std::move(done));
    }
  }

 private:
  Instance& instance_;
};

class ErrorLogFile final : public TextFile {
 public:
  explicit ErrorLogFile(Instance& instance) : log_(instance.error_log()) {}

  Result<std::string> read() override { return log_.text(); }
  void write(std::string_view /*text*/, Done done) override { done({}); }

  void truncate(Done done) override {
    log_.clear();
    done({});
  }

 private:
  ErrorLog& log_;
};

/// A control of the function tracers, which are not here. Tools reset it, and that is all it takes.
class IdleControlFile final : public TextFile {
 public:
  IdleControlFile(Instance& instance, std::string_view shown, std::string_view reset)
      : instance_(instance), shown_(shown), reset_(reset) {}

  Result<std::string> read() override { return std::string(shown_); }

  void write(std::string_view text, Done done) override {
    if (trim(text) == reset_) {
      done({});
      return;
    }
    instance_.error_log().add(
        "There is no tracer but nop. To trace functions, write a pattern such as "
        "'p:calls/ libc:mem*' to kprobe_events");
    done(Error{});
  }

 private:
  Instance& instance_;
  std::string_view shown_;
  std::string_view reset_;
};

}  // namespace

void add_control_files(Layout& layout) {
  layout.instance.add<TracingOnFile>("tracing_on");
  layout.instance.add<ClockFile>("trace_clock");
  layout.instance.add<TraceOptionsFile>("trace_options");
  for (const OptionName& option : kOptionNames) {
    layout.options.add<OptionFile>(std::string(option.name), &option);
  }
  layout.instance.add<ErrorLogFile>("error_log");

  layout.instance.add<ConstantFile>("available_tracers", "nop\n");
  layout.instance.add<IdleControlFile>("current_tracer", "nop\n", "nop");
  layout.instance.add<IdleControlFile>("set_ftrace_filter", "#### all functions enabled ####\n",
                                       "");
  layout.instance.add<IdleControlFile>("set_ftrace_notrace", "#### no functions disabled ####\n",
                                       "");
  layout.root.add<ConstantFile>("printk_formats", "");
}

}  // namespace utracefs::fs
