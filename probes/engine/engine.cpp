#include "probes/engine.h"

#include <algorithm>

#include "probes/engine/targets/queries.h"
#include "probes/engine/targets/reception.h"
#include "probes/engine/targets/studies.h"
#include "probes/engine/targets/switchboard.h"

namespace utracefs::probes {
namespace {

class LocalEngine final : public Engine {
 public:
  LocalEngine(Loop& loop, HitConsumer& consumer, SharedRegion liveness)
      : context_(loop, consumer, std::move(liveness)) {
    context_.on_garbage = [this] { reclaimer_.schedule(); };
    context_.on_attention = [this](pid_t pid) { targets_.attend(pid); };
  }
  /// What has been deferred may post to the loop, which need not outlive us.
  ~LocalEngine() override { rcu::barrier(); }

  Result<void> listen() { return reception_.listen(); }

  const std::string& address() const override { return reception_.address(); }
  const Settings& settings() const override { return context_.settings; }
  void configure(const Settings& settings) override {
    context_.settings = settings;
    reception_.apply_settings();
    targets_.apply_settings();
  }
  void on_notice(Notice notice) override { context_.on_notice = std::move(notice); }
  void on_new_binary(OnNewBinary listener) override {
    context_.announcer.listen(std::move(listener));
    switchboard_.update_tracing();
  }

  bool prepared(const Location& location) override {
    if (std::holds_alternative<FileLocation>(location)) return true;
    for (const auto& [pid, target] : targets_.all()) {
      if (target->owes_modules()) return false;
    }
    return unanalysed(location).empty();
  }

  void prepare(const Location& location, Done done) override {
    context_.jobs.start(then(prepare_for(location), std::move(done)));
  }

  void study(ProbeSpec spec, KeepGoing keep_going,
             std::function<void(Result<ProbeSpec>)> done) override {
    context_.jobs.start(study_for(std::move(spec), std::move(keep_going), std::move(done)));
  }

  void count_copies(Done done) override {
    context_.jobs.start(then(count_uncovered_copies(context_, targets_), std::move(done)));
  }

  Result<ProbeId> register_probe(ProbeSpec spec) override {
    update_modules();
    return switchboard_.add(std::move(spec));
  }

  bool is_mid_function(const Location& location) override {
    const auto fixed = fix_location(location, targets_, context_.symbols);
    return fixed && probes::is_mid_function(*fixed, targets_);
  }

  void enable(std::span<const ProbeId> ids, Enabled done) override {
    context_.jobs.start(hand_over(switchboard_.enable(ids), std::move(done)));
  }

  void disable(ProbeId id) override { switchboard_.disable(id); }

  void set_stack_capture(ProbeId id, bool capture) override {
    Probe* const probe = context_.probes.find(id);
    if (probe != nullptr && std::exchange(probe->capture_stack, capture) != capture) {
      Bindings::update(*probe);
    }
  }

  void set_sieve(ProbeId id, const std::shared_ptr<const Sieve>& sieve) override {
    Probe* const probe = context_.probes.find(id);
    if (probe == nullptr || probe->sieve == sieve) return;
    probe->sieve = sieve;
    probe->tick_rate = context_.drain.tick_rate();
    if (Bindings::update_sieves(*probe)) reclaimer_.schedule();
  }

  void unregister_batch(std::span<const ProbeId> ids, Done reclaimed) override {
    switchboard_.remove(ids, std::move(reclaimed));
  }

  void unregister_sync(ProbeId id) override {
    bool done = false;
    unregister_async(id, nullptr);
    synchronize([&done] { done = true; });
    context_.loop.run_until([&done] { return done; });
  }

  void synchronize(Done done) override {
    context_.jobs.start(then(reclaimer_.synchronize(), std::move(done)));
  }
  void await_handlers(Done done) override {
    context_.jobs.start(then(reclaimer_.await_handlers(), std::move(done)));
  }
  CallSums* call_sums() override { return &context_.drain.summer(); }
  void flush() override { context_.drain.flush(); }
  void in_hit_order(std::function<void()> action) override {
    context_.drain.mark(std::move(action), Drain::Haste::kAtLeisure);
  }
  void flush_async(Done done) override {
    // The calls that exited threads had in flight keep their pools from being freed.
    const bool has_pools = std::ranges::any_of(targets_.all(), [](const auto& entry) {
      return entry.second->patcher().tables().has_draining_pools();
    });
    const Latch delivered = context_.after_hits(
        Drain::Haste::kAtOnce, has_pools ? Drain::Then::kTidy : Drain::Then::kNothing);
    context_.jobs.start(then(collect_notes(delivered), std::move(done)));
  }

  std::uint64_t misses(ProbeId id) override {
    const Probe* const probe = context_.probes.find(id);
    return probe != nullptr ? probe->form->misses.load() : 0;
  }

  Result<std::vector<FunctionMatch>> match_functions(const std::string& module,
                                                     const std::string& pattern) override {
    update_modules();
    return match_errand(targets_, module, pattern)();
  }

  void match_functions_async(
      const std::string& module, const std::string& pattern,
      std::function<void(Result<std::vector<FunctionMatch>>)> done) override {
    update_modules();
    context_.jobs.start(
        hand_over(context_.jobs.offload(match_errand(targets_, module, pattern)), std::move(done)));
  }

  const SymbolMap& symbols() override {
    update_modules();
    return context_.symbols;
  }

  std::vector<BinaryStatus> binaries() override {
    update_modules();
    return list_binaries(targets_);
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
    context_.probes.for_each([&](const Probe& probe) { describe_sites(probe, targets_, lines); });
    return lines;
  }

  void sites_async(std::function<bool(std::span<const SiteStatus>)> take, Done done) override {
    targets_.remove_departed();
    update_modules();
    context_.jobs.start(then(describe_in_parts(std::move(take)), std::move(done)));
  }

  Stats stats() override {
    targets_.remove_departed();
    reception_.untraced().collect();
    Stats stats = context_.totals;
    stats.probes = context_.probes.size();
    stats.pending_reclaim = reclaimer_.pending();
    stats.untraced_children = reception_.untraced().count();
    targets_.add_stats(stats);
    return stats;
  }

 private:
  static Job<> then(Job<> job, Done done) {
    co_await std::move(job);
    done();
  }

  template <typename T>
  static Job<> hand_over(Job<T> job, std::function<void(T)> done) {
    done(co_await std::move(job));
  }

  /// For a caller that has not prepared.
  void update_modules() {
    for (const auto& [pid, target] : targets_.all()) target->update_modules_now();
  }

  std::set<std::shared_ptr<Binary>> unanalysed(const Location& location) const {
    const auto fixed = fix_location(location, targets_, context_.symbols);
    return fixed ? unanalysed_binaries(*fixed, targets_) : std::set<std::shared_ptr<Binary>>();
  }

  Job<> study_for(ProbeSpec spec, KeepGoing keep_going,
                  std::function<void(Result<ProbeSpec>)> done) {
    update_modules();
    Result<ProbeSpec> studied =
        co_await study_in_targets(context_, targets_, std::move(spec), std::move(keep_going));
    done(std::move(studied));
  }

  Job<> describe_in_parts(std::function<bool(std::span<const SiteStatus>)> take) {
    std::vector<ProbeId> ids;
    context_.probes.for_each([&](const Probe& probe) { ids.push_back(probe.id); });
    std::vector<SiteStatus> lines;
    TimeSlice slice;
    for (const ProbeId id : ids) {
      if (slice.is_over()) {
        co_await context_.jobs.yield();
        slice = {};
      }
      lines.clear();
      if (const Probe* probe = context_.probes.find(id)) describe_sites(*probe, targets_, lines);
      if (!take(lines)) break;
    }
  }

  Job<> prepare_for(Location location) {
    std::vector<Latch> steps;
    for (const auto& [pid, target] : targets_.all()) {
      if (target->owes_modules()) steps.push_back(target->settle());
    }
    co_await context_.jobs.wait_all(std::exchange(steps, {}));
    for (const auto& binary : unanalysed(location)) steps.push_back(analyse(context_.loop, binary));
    co_await context_.jobs.wait_all(std::move(steps));
  }

  Job<> collect_notes(Latch delivered) {
    co_await context_.jobs.wait(delivered);
    reception_.untraced().collect();
  }

  Context context_;
  TargetSet targets_{context_};
  Reclaimer reclaimer_{context_, targets_};
  Switchboard switchboard_{context_, targets_, reclaimer_};
  Reception reception_{context_, targets_};
};

}  // namespace

Result<std::unique_ptr<Engine>> Engine::create(Loop& loop, HitConsumer& consumer) {
  auto liveness = Drain::create_liveness();
  UTRACEFS_TRY(liveness);
  auto engine = std::make_unique<LocalEngine>(loop, consumer, *std::move(liveness));
  UTRACEFS_TRY(engine->listen());
  return std::unique_ptr<Engine>(std::move(engine));
}

}  // namespace utracefs::probes
