#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/value_file.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

std::string target_lines(Tracer& tracer) {
  std::string text;
  for (const probes::TargetStatus& target : tracer.engine().targets()) {
    text += fmt::format("{} {} {}\n", target.pid, printable(target.name), target.state);
  }
  return text;
}

std::string stats_lines(Tracer& tracer) {
  tracer.engine().flush();
  const probes::Stats stats = tracer.engine().stats();
  const std::initializer_list<std::pair<const char*, std::uint64_t>> rows = {
      {"targets", stats.targets},
      {"events", tracer.registry().events().size()},
      {"probes", stats.probes},
      {"armed_sites", stats.armed_sites},
      {"patches", stats.patches},
      {"grace_periods", stats.grace_periods},
      {"optimizer_runs", stats.optimizer_runs},
      {"pauses", stats.pauses},
      {"pending_reclaim", stats.pending_reclaim},
      {"draining_pools", stats.draining_pools},
      {"lost_events", stats.lost_events},
      {"missed_events", stats.missed_events},
      {"untraced_children", stats.untraced_children},
      {"dropped_targets", stats.dropped_targets},
      {"stale_reads", stats.stale_reads},
  };
  std::string text;
  for (const auto& [name, value] : rows) text += fmt::format("{} {}\n", name, value);
  return text;
}

void append_symbol_line(const probes::SymbolInfo& symbol, char separator, std::string& text) {
  text += printable(symbol.name);
  if (!symbol.module.empty()) text += fmt::format("{}[{}]", separator, printable(symbol.module));
  text += '\n';
}

bool is_code(const probes::SymbolInfo& symbol) {
  return std::string_view("TtWwi").find(symbol.type) != std::string_view::npos;
}

// The format has no sizes, so tools give an address the name before it. Where stripped code may
// follow a function or a module, a line says that it has ended.
std::string kallsyms_lines(Tracer& tracer) {
  constexpr std::uint64_t kFunctionAlignment = 16;
  std::string text;
  std::string module;
  std::uint64_t last_start = 0;
  std::uint64_t end = 0;
  bool after_function = false;
  const auto mark_end = [&] {
    if (end != 0) text += fmt::format("{:016x} ? unknown\n", std::exchange(end, 0));
  };
  tracer.symbols().for_each([&](const probes::SymbolInfo& symbol) {
    const std::uint64_t start = symbol.address.value;
    const bool new_module = symbol.module != module || start < last_start;
    if (new_module || (after_function && start >= end + kFunctionAlignment)) mark_end();
    module = symbol.module;
    last_start = start;
    after_function = is_code(symbol) && symbol.size != 0;
    end = std::max(end, start + std::max<std::uint64_t>(symbol.size, 1));
    text += fmt::format("{:016x} {} ", start, symbol.type);
    append_symbol_line(symbol, '\t', text);
  });
  mark_end();
  return text;
}

std::string function_lines(Tracer& tracer) {
  std::string text;
  tracer.symbols().for_each([&text](const probes::SymbolInfo& symbol) {
    if (is_code(symbol) && symbol.name != "_text") append_symbol_line(symbol, ' ', text);
  });
  return text;
}

class AddressFile final : public TextFile {
 public:
  explicit AddressFile(Tracer& tracer) : tracer_(tracer) {}

  mode_t mode() const override { return kReadOnly & 0700; }
  Result<std::string> read() override { return tracer_.engine().address() + '\n'; }

 private:
  Tracer& tracer_;
};

class SyncFile final : public TextFile {
 public:
  explicit SyncFile(Tracer& tracer) : tracer_(tracer) {}

  Result<std::string> read() override { return std::string(); }

  void write(std::string_view /*text*/, Done done) override {
    tracer_.engine().synchronize([done = std::move(done)] { done({}); });
  }

 private:
  Tracer& tracer_;
};

class AsyncFile final : public SwitchFile {
 public:
  explicit AsyncFile(Tracer& tracer) : tracer_(tracer) {}

  Result<std::string> read() override { return shown(tracer_.async()); }

 protected:
  void turn(bool on, Done done) override {
    tracer_.async() = on;
    done({});
  }

 private:
  Tracer& tracer_;
};

class EngineSettingFile final : public SwitchFile {
 public:
  EngineSettingFile(Tracer& tracer, bool probes::Settings::* setting)
      : engine_(tracer.engine()), setting_(setting) {}

  Result<std::string> read() override { return shown(engine_.settings().*setting_); }

 protected:
  void turn(bool on, Done done) override {
    probes::Settings settings = engine_.settings();
    settings.*setting_ = on;
    engine_.configure(settings);
    done({});
  }

 private:
  probes::Engine& engine_;
  bool probes::Settings::* setting_;
};

}  // namespace

void add_engine_files(Layout& layout) {
  layout.own.add<AddressFile>("address");
  layout.own.add<ReportFile<Tracer>>("targets", target_lines);
  layout.own.add<ReportFile<Tracer>>("stats", stats_lines);
  layout.own.add<ReportFile<Tracer>>("kallsyms", kallsyms_lines);
  layout.own.add<SyncFile>("sync");
  layout.own.add<AsyncFile>("async");
  layout.own.add<EngineSettingFile>("allow_pause", &probes::Settings::allow_pause);
  layout.own.add<EngineSettingFile>("trust_seccomp", &probes::Settings::trust_seccomp);
  layout.root.add<ReportFile<Tracer>>("available_filter_functions", function_lines);
}

}  // namespace utracefs::fs
