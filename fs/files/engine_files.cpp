#include <fmt/core.h>

#include <malloc.h>
#include <map>

#include <utility>

#include "fs/control/preparation.h"
#include "fs/files/catalog.h"
#include "fs/output/symbol_lists.h"
#include "fs/text/file_value.h"
#include "probes/base/rcu.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

std::string target_line(const probes::TargetStatus& target) {
  return fmt::format("{} {} {}\n", target.pid, printable(target.name), target.state);
}

Job<Result<std::string>> read_targets(Request& request, probes::Engine& engine,
                                      DrainAccess& drain) {
  UTRACEFS_JOB_TRY(co_await drain.catch_up(request));
  co_return co_await lines_of(request, engine.targets(), target_line);
}

std::string stats_lines(const probes::Stats& stats, const Registry& registry) {
  const std::initializer_list<std::pair<const char*, std::uint64_t>> rows = {
      {"targets", stats.targets},
      {"events", registry.events().size()},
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
      {"stencil_starts", stats.stencil_starts},
      {"heap_maps", stats.heap_maps},
  };
  std::string text;
  for (const auto& [name, value] : rows) text += fmt::format("{} {}\n", name, value);
  return text;
}

/// How many targets load from the heap directly, and how many do not for each reason.
std::string heap_lines(const std::vector<probes::TargetStatus>& targets) {
  std::map<std::string_view, std::size_t> counts{{"direct", 0}};
  for (const probes::TargetStatus& target : targets) ++counts[target.heap_loads];
  std::string text;
  for (const auto& [way, count] : counts) text += fmt::format("heap_{} {}\n", way, count);
  return text;
}

Job<Result<std::string>> read_stats(Request& request, const Registry& registry,
                                    probes::Engine& engine, DrainAccess& drain) {
  UTRACEFS_JOB_TRY(co_await drain.catch_up(request));
  const std::string text = stats_lines(engine.stats(), registry);
  co_return text + heap_lines(engine.targets());
}

Job<Result<std::string>> read_symbols(Request& request,
                                      std::string (*lines)(const probes::SymbolMap&),
                                      probes::Engine& engine, Workers& printers) {
  const probes::Location any_module = probes::SymbolLocation();
  UTRACEFS_JOB_TRY(co_await prepare(request, engine, any_module));
  const std::function<Result<std::string>()> print = [lines, symbols = &engine.symbols()] {
    return lines(*symbols);
  };
  co_return co_await request.offload(print, &printers);
}

class SyncFile final : public TextFile {
 public:
  SyncFile(probes::Engine& engine, Arming& arming, Workers& workers)
      : engine_(engine), arming_(arming), workers_(workers) {}

  bool writes_may_wait() const override { return true; }
  Job<Result<std::string>> read(Request& /*request*/) override {
    return finished_read(std::string());
  }

  Job<Result<void>> write(Request& request, std::string_view /*text*/) override {
    constexpr std::uint64_t kLargeBatch = 500;
    constexpr std::size_t kWorthKeeping = 512 << 10;  // for the next small batch
    const bool is_large = engine_.stats().pending_reclaim >= kLargeBatch;
    UTRACEFS_JOB_TRY(co_await arming_.synchronize(request));
    // Removed events pile up until their batch is freed, and malloc would keep that much for good.
    const std::function<Result<int>()> give_back_memory = [is_large] {
      if (is_large) rcu::barrier();
      return ::malloc_trim(kWorthKeeping);
    };
    UTRACEFS_JOB_TRY(co_await request.offload(give_back_memory, &workers_));
    co_return Result<void>();
  }

 private:
  probes::Engine& engine_;
  Arming& arming_;
  Workers& workers_;
};

/// A setting that is 0 or 1, and that the drain does not see.
class SettingFile : public TextFile {
 public:
  Job<Result<std::string>> read(Request& /*request*/) final {
    return finished_read(switch_text(is_on()));
  }

  Job<Result<void>> write(Request& /*request*/, std::string_view text) final {
    const Result<bool> on = parse_switch(text);
    if (!on) return finished(on.error());
    turn(*on);
    return finished();
  }

 private:
  virtual bool is_on() const = 0;
  virtual void turn(bool on) = 0;
};

class AsyncFile final : public SettingFile {
 public:
  explicit AsyncFile(Arming& arming) : arming_(arming) {}

 private:
  bool is_on() const override { return arming_.async; }
  void turn(bool on) override { arming_.async = on; }

  Arming& arming_;
};

class EngineSettingFile final : public SettingFile {
 public:
  EngineSettingFile(probes::Engine& engine, bool probes::Settings::* setting)
      : engine_(engine), setting_(setting) {}

 private:
  bool is_on() const override { return engine_.settings().*setting_; }

  void turn(bool on) override {
    probes::Settings settings = engine_.settings();
    settings.*setting_ = on;
    engine_.configure(settings);
  }

  probes::Engine& engine_;
  bool probes::Settings::* setting_;
};

}  // namespace

void add_engine_files(Layout& layout, const Registry& registry, probes::Engine& engine,
                      Arming& arming, DrainAccess& drain, Workers& printers) {
  layout.own.add_report(
      "address", [&](Request&) { return finished_read(engine.address() + '\n'); },
      File::kReadOnly & 0700);
  layout.own.add_report("targets",
                        [&](Request& request) { return read_targets(request, engine, drain); });
  layout.own.add_report(
      "stats", [&](Request& request) { return read_stats(request, registry, engine, drain); });
  layout.own.add_report("kallsyms", [&](Request& request) {
    return read_symbols(request, kallsyms_lines, engine, printers);
  });
  layout.own.add<SyncFile>("sync", std::ref(engine), std::ref(arming), std::ref(printers));
  layout.own.add<AsyncFile>("async", std::ref(arming));
  layout.own.add<EngineSettingFile>("allow_pause", std::ref(engine),
                                    &probes::Settings::allow_pause);
  layout.own.add<EngineSettingFile>("trust_seccomp", std::ref(engine),
                                    &probes::Settings::trust_seccomp);
  layout.own.add<EngineSettingFile>("follow_children", std::ref(engine),
                                    &probes::Settings::follow_children);
  layout.own.add<EngineSettingFile>("wait_when_full", std::ref(engine),
                                    &probes::Settings::wait_when_full);
  layout.root.add_report("available_filter_functions", [&](Request& request) {
    return read_symbols(request, function_lines, engine, printers);
  });
}

}  // namespace utracefs::fs
