#include <fmt/core.h>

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

std::string kallsyms_lines(Tracer& tracer) {
  std::string text;
  tracer.symbols().for_each([&text](const probes::SymbolInfo& symbol) {
    text += fmt::format("{:016x} {} ", symbol.address.value, symbol.type);
    append_symbol_line(symbol, '\t', text);
  });
  return text;
}

std::string function_lines(Tracer& tracer) {
  std::string text;
  tracer.symbols().for_each([&text](const probes::SymbolInfo& symbol) {
    const bool is_code = std::string_view("TtWwi").find(symbol.type) != std::string_view::npos;
    if (is_code && symbol.name != "_text") append_symbol_line(symbol, ' ', text);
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
