#include "probes/engine.h"

#include <fmt/core.h>

#include <algorithm>

#include "probes/engine/targets/countdown.h"
#include "probes/engine/targets/probe_check.h"
#include "probes/engine/targets/reclaimer.h"

namespace utracefs::probes {
namespace {

class LocalEngine final : public Engine {
 public:
  LocalEngine(Loop& loop, HitConsumer& consumer, SharedRegion liveness)
      : context_(loop),
        drain_(consumer, std::move(liveness),
               [&loop, self = std::weak_ptr(self_)](pid_t pid) {
                 loop.post([self, pid] {
                   if (const auto alive = self.lock()) (*alive)->targets_.attend(pid);
                 });
               }),
        targets_(context_, probes_, drain_, [this] { reclaimer_.schedule(); }),
        reclaimer_(context_, targets_, drain_) {}
  /// What has been deferred may post to the loop, which need not outlive us.
  ~LocalEngine() override { rcu::barrier(); }

  Result<void> listen() { return targets_.listen(); }

  const std::string& address() const override { return targets_.address(); }
  const Settings& settings() const override { return context_.settings; }
  void configure(const Settings& settings) override {
    context_.settings = settings;
    targets_.apply_settings();
  }
  void on_notice(Notice notice) override { context_.on_notice = std::move(notice); }

  bool prepared(const Location& location) override {
    if (std::holds_alternative<FileLocation>(location)) return true;
    for (const auto& [pid, target] : targets_.all()) {
      if (target->owes_modules()) return false;
    }
    const auto place = find_place(location, targets_, context_.symbols);
    return !place || unanalysed_files(*place, targets_).empty();
  }

  void prepare(const Location& location, Done done) override {
    Countdown modules_known([this, location, done = std::move(done)] {
      Countdown analysed(done);
      if (const auto place = find_place(location, targets_, context_.symbols)) {
        for (const auto& binary : unanalysed_files(*place, targets_)) {
          context_.binaries.analyse(binary, analysed.add());
        }
      }
      analysed.start();
    });
    for (const auto& target : targets_.snapshot()) {
      if (target->owes_modules()) target->settle(modules_known.add());
    }
    modules_known.start();
  }

  Result<ProbeId> register_probe(ProbeSpec spec) override {
    if (probes_.size() >= kMaxProbes) {
      return Error{ENOSPC, fmt::format("there can be at most {} probes", kMaxProbes)};
    }
    update_modules();
    auto layout = lay_out(spec);
    if (!layout) return layout.error();
    auto place = find_place(spec.location, targets_, context_.symbols);
    if (!place) return place.error();
    auto probe = std::make_shared<Registration>(
        Registration{ProbeId{}, std::move(spec), *std::move(place), *std::move(layout)});
    UTRACEFS_TRY(check_probe(*probe, targets_));
    return probes_.add(std::move(probe));
  }

  bool is_mid_function(const Location& location) override {
    const auto place = find_place(location, targets_, context_.symbols);
    return place && probes::is_mid_function(*place, targets_);
  }

  void enable(std::span<const ProbeId> ids, Enabled done) override {
    std::vector<std::shared_ptr<Registration>> probes;
    for (const ProbeId id : ids) {
      const auto& found = probes_.find(id);
      probes.push_back(found);
      if (!found) continue;
      Registration& probe = *found;
      ++probe.enablers;
      if (std::exchange(probe.enabled, true)) continue;
      ++enabled_count_;
      for (const auto& [pid, target] : targets_.all()) target->want(id);
    }
    targets_.set_tracing(enabled_count_ > 0);
    Countdown settled([this, probes = std::move(probes), done = std::move(done)] {
      std::vector<Result<void>> results;
      results.reserve(probes.size());
      for (const auto& probe : probes) results.push_back(finish_enable(probe.get()));
      done(std::move(results));
    });
    for (const auto& target : targets_.snapshot()) target->settle(settled.add());
    settled.start();
  }

  void disable(ProbeId id) override {
    const auto& found = probes_.find(id);
    if (!found || !switch_off(*found)) return;
    for (const auto& [pid, target] : targets_.all()) target->placed().disable(*found);
    reclaimer_.schedule();
  }

  void set_stack_capture(ProbeId id, bool capture) override {
    const auto& found = probes_.find(id);
    if (!found || std::exchange(found->capture_stack, capture) == capture) return;
    for (const auto& [pid, target] : targets_.all()) target->placed().update(*found);
  }

  void unregister_batch(std::span<const ProbeId> ids, Done reclaimed) override {
    std::size_t count = 0;
    for (const ProbeId id : ids) {
      const auto probe = probes_.take(id);
      if (!probe) continue;
      ++count;
      switch_off(*probe);
      for (const auto& [pid, target] : targets_.all()) target->placed().remove(*probe);
    }
    reclaimer_.add(count, std::move(reclaimed));
  }

  void unregister_sync(ProbeId id) override {
    bool done = false;
    unregister_async(id, nullptr);
    synchronize([&done] { done = true; });
    context_.loop.run_until([&done] { return done; });
  }

  void synchronize(Done done) override { reclaimer_.synchronize(std::move(done)); }
  void flush() override { drain_.flush(); }
  void in_hit_order(std::function<void()> action) override { drain_.mark(std::move(action)); }
  void flush_async(Done done) override {
    targets_.collect_notes();
    drain_.mark(
        [&loop = context_.loop, self = std::weak_ptr(self_), done = std::move(done)]() mutable {
          loop.post([self, done = std::move(done)] {
            if (!self.expired()) done();
          });
        });
  }

  std::uint64_t misses(ProbeId id) override {
    const auto& found = probes_.find(id);
    if (!found) return 0;
    std::uint64_t count = found->former_misses;
    for (const auto& [pid, target] : targets_.all()) count += target->placed().misses(id);
    return count;
  }

  Result<std::vector<FunctionMatch>> match_functions(const std::string& module,
                                                     const std::string& pattern) override {
    update_modules();
    std::vector<const ModuleList*> lists;
    for (const auto& [pid, target] : targets_.all()) lists.push_back(&target->modules());
    return probes::match_functions(lists, module, pattern);
  }

  const SymbolMap& symbols() override {
    update_modules();
    return context_.symbols;
  }

  std::vector<TargetStatus> targets() override {
    targets_.remove_departed();
    std::vector<TargetStatus> list;
    for (const auto& [pid, target] : targets_.all()) list.push_back(target->status());
    return list;
  }

  std::vector<SiteStatus> sites() override {
    targets_.remove_departed();
    update_modules();
    std::vector<SiteStatus> lines;
    probes_.for_each([&](const Registration& probe) {
      const std::size_t before = lines.size();
      for (const auto& [pid, target] : targets_.all()) target->placed().describe(probe, pid, lines);
      if (lines.size() > before) return;
      lines.push_back(
          {probe.id, probe.spec.cookie, 0, {}, describe(probe.place), "-", "pending", {}});
    });
    return lines;
  }

  Stats stats() override {
    targets_.remove_departed();
    drain_.tidy();
    Stats stats = context_.totals;
    stats.probes = probes_.size();
    stats.pending_reclaim = reclaimer_.pending();
    targets_.add_stats(stats);
    return stats;
  }

 private:
  void update_modules() {
    for (const auto& [pid, target] : targets_.all()) target->update_modules_now();
  }

  /// Returns whether it was on.
  bool switch_off(Registration& probe) {
    if (!std::exchange(probe.enabled, false)) return false;
    targets_.set_tracing(--enabled_count_ > 0);
    return true;
  }

  Result<void> finish_enable(Registration* probe) {
    if (probe == nullptr) return Error{ENOENT, "there is no such probe"};
    --probe->enablers;
    for (const auto& [pid, target] : targets_.all()) {
      const Error* refusal = probe->enabled ? target->placed().refusal(probe->id) : nullptr;
      if (refusal == nullptr) continue;
      Error error = *refusal;
      error.message = fmt::format("process {}: {}", pid, error.message);
      disable(probe->id);
      return error;
    }
    return {};
  }

  /// Tasks that were posted before the engine went must not come back to it.
  std::shared_ptr<LocalEngine*> self_ = std::make_shared<LocalEngine*>(this);
  Context context_;
  Registrations probes_;
  std::size_t enabled_count_ = 0;
  Drain drain_;
  TargetSet targets_;
  Reclaimer reclaimer_;
};

}  // namespace

Result<std::unique_ptr<Engine>> Engine::create(Loop& loop, HitConsumer& consumer) {
  auto liveness = Drain::create_liveness();
  if (!liveness) return liveness.error();
  auto engine = std::make_unique<LocalEngine>(loop, consumer, *std::move(liveness));
  UTRACEFS_TRY(engine->listen());
  return std::unique_ptr<Engine>(std::move(engine));
}

}  // namespace utracefs::probes
