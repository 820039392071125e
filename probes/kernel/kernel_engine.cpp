#include "probes/kernel/kernel_engine.h"

#include <algorithm>

#include "probes/kernel/kprobes.h"
#include "probes/kernel/uprobes.h"

namespace utracefs::probes::kernel {
namespace {

/// The agent's engine numbers its probes from the bottom.
constexpr std::uint64_t kFirstOwnId = std::uint64_t{1} << 63;

bool is_agents(ProbeId id) { return static_cast<std::uint64_t>(id) < kFirstOwnId; }

std::vector<ProbeId> agents_part(std::span<const ProbeId> ids) {
  std::vector<ProbeId> part;
  std::ranges::copy_if(ids, std::back_inserter(part), is_agents);
  return part;
}

/// Calls `done` the second time that it is called.
Engine::Done after_both(Engine::Done done) {
  return [left = std::make_shared<int>(2), done = std::make_shared<Engine::Done>(std::move(done))] {
    if (--*left == 0 && *done) std::exchange(*done, nullptr)();
  };
}

bool is_unknown(const Error& error) {
  return error.cause == Cause::kNoTargets || error.cause == Cause::kUnknownSymbol;
}

/// Sends each request to those of the agent's engine, Kprobes and Uprobes that it is for.
class JointEngine final : public KernelEngine {
 public:
  JointEngine(Loop& loop, std::unique_ptr<Backend> backend)
      : loop_(loop), backend_(std::move(backend)) {
    targets_.on_change = [this](Done done) {
      if (were_stacks_asked_) tell_of_stacks();
      uprobes_.follow_targets(std::move(done));
    };
    backend_->on_tick = [this] {
      targets_.remove_departed();
      kprobes_.drop_spares();
    };
  }
  /// The drain's last pass may still call introduce().
  ~JointEngine() override { backend_.reset(); }

  void configure(const Settings& settings) override {
    agents().configure(settings);
    backend_->tasks().follows_children = settings.follow_children;
  }
  void on_notice(Notice notice) override {
    if (notice) backend_->notice = notice;
    agents().on_notice(std::move(notice));
  }

  bool prepared(const Location& location) override {
    return names_kernel(location) || agents().prepared(location);
  }
  void prepare(const Location& location, Done done) override {
    agents().prepare(location, std::move(done));
  }

  void study(ProbeSpec spec, std::function<bool(const std::string&)> keep_going,
             std::function<void(Result<ProbeSpec>)> done) override {
    if (is_in_kernel(spec.location)) return kprobes_.consult(std::move(spec), std::move(done));
    if (uprobes_.has_place(spec.location)) return done(std::move(spec));
    agents().study(std::move(spec), std::move(keep_going), std::move(done));
  }

  bool is_in_kernel(const Location& location) override {
    if (names_kernel(location)) return true;
    const auto* named = std::get_if<SymbolLocation>(&location);
    if (named == nullptr || !named->module.empty() || !named->scope.empty() ||
        !backend_->symbols().has_function("", named->symbol) || uprobes_.has_place(location)) {
      return false;
    }
    const Result<ProbeId> trial =
        agents().register_probe({SymbolLocation{"", named->symbol}, false, 0, {}});
    if (trial) agents().unregister_async(*trial, [] {});
    return !trial && is_unknown(trial.error());
  }

  Result<ProbeId> register_probe(ProbeSpec spec) override {
    if (is_in_kernel(spec.location)) {
      const ProbeId id{next_id_++};
      UTRACEFS_TRY(kprobes_.add(id, spec));
      return id;
    }
    UTRACEFS_TRY(uprobes_.check(spec));
    const auto id = std::make_shared<ProbeId>();
    ProbeSpec for_agents = spec;
    if (spec.on_typed) {
      for_agents.on_typed = [this, id, accept = spec.on_typed](std::vector<FetchArg>& args) {
        return uprobes_.retype(*id, accept, args);
      };
    }
    Result<ProbeId> added = agents().register_probe(std::move(for_agents));
    if (!added) {
      const bool is_no_agents =
          is_unknown(added.error()) || std::holds_alternative<AddressLocation>(spec.location);
      if (!is_no_agents || !uprobes_.has_place(spec.location)) return without_hint(added.error());
      added = ProbeId{next_id_++};
    }
    uprobes_.add(*id = *added, spec);
    return added;
  }

  void enable(std::span<const ProbeId> ids, Enabled done) override {
    const auto enabling = std::make_shared<Enabling>();
    enabling->done = [this, all = std::vector(ids.begin(), ids.end()),
                      done = std::move(done)](const Enabling& outcome) {
      std::vector<Result<void>> results(all.size());
      for (std::size_t index = 0; index < all.size(); ++index) {
        if (!outcome.failures.contains(all[index])) continue;
        results[index] = outcome.failures.at(all[index]);
        disable(all[index]);
      }
      done(std::move(results));
    };
    enabling->parts_left = 1;
    kprobes_.enable(ids, enabling);
    uprobes_.enable(ids, enabling);
    const std::vector<ProbeId> part = agents_part(ids);
    if (part.empty()) return enabling->end_part();
    agents().enable(part, [enabling, part](const std::vector<Result<void>>& results) {
      for (std::size_t index = 0; index < part.size(); ++index) {
        if (!results[index]) enabling->failures.emplace(part[index], results[index].error());
      }
      enabling->end_part();
    });
  }

  void disable(ProbeId id) override {
    if (is_agents(id)) agents().disable(id);
    kprobes_.disable(id);
    uprobes_.disable(id);
  }

  void set_sieve(ProbeId id, const std::shared_ptr<const Sieve>& sieve) override {
    if (is_agents(id)) agents().set_sieve(id, sieve);
  }

  void set_stack_capture(ProbeId id, bool capture) override {
    if (is_agents(id)) agents().set_stack_capture(id, capture);
    were_stacks_asked_ = were_stacks_asked_ || capture;
    if (capture && (!is_agents(id) || !targets_.all().empty())) tell_of_stacks();
  }

  void unregister_batch(std::span<const ProbeId> ids, Done reclaimed) override {
    for (const ProbeId id : ids) {
      kprobes_.remove(id);
      uprobes_.remove(id);
    }
    if (const std::vector<ProbeId> part = agents_part(ids); !part.empty()) {
      reclaimed = after_both(std::move(reclaimed));
      agents().unregister_batch(part, reclaimed);
    }
    after_hits(std::move(reclaimed));
  }

  void unregister_sync(ProbeId id) override {
    bool is_done = false;
    unregister_async(id, nullptr);
    synchronize([&is_done] { is_done = true; });
    loop_.run_until([&is_done] { return is_done; });
  }

  void synchronize(Done done) override {
    kprobes_.drop_spares();
    const Done both = after_both([this, done = std::move(done)] { after_hits(done); });
    backend_->tidy(both);
    agents().synchronize(both);
  }
  void await_handlers(Done done) override {
    agents().await_handlers([this, done = std::move(done)] { after_hits(done); });
  }

  void flush() override {
    in_hit_order([] {});
    agents().flush();
  }
  void in_hit_order(std::function<void()> action) override {
    backend_->in_hit_order(std::move(action));
  }
  void flush_async(Done done) override {
    const Done both = after_both(std::move(done));
    in_hit_order([] {});
    agents().flush_async(both);
    kprobes_.count_misses(both);
  }

  std::uint64_t misses(ProbeId id) override {
    return is_agents(id) ? agents().misses(id) : kprobes_.misses(id);
  }

  Result<std::vector<FunctionMatch>> match_functions(const std::string& module,
                                                     const std::string& pattern) override {
    if (module == kKernelModule) return backend_->symbols().match(module, pattern);
    std::vector<FunctionMatch> matches = uprobes_.match(module, pattern);
    const auto of_agents = agents().match_functions(module, pattern);
    if (of_agents) matches.insert(matches.begin(), of_agents->begin(), of_agents->end());
    // A bare pattern would otherwise reach into the kernel by a slip of the hand.
    if (matches.empty() && !module.empty()) matches = backend_->symbols().match(module, pattern);
    if (matches.empty() && !of_agents) return of_agents.error();
    return matches;
  }

  const SymbolMap& symbols() override {
    agents().symbols();
    return backend_->symbols();
  }

  std::vector<TargetStatus> targets() override {
    std::vector<TargetStatus> list = agents().targets();
    targets_.list(list);
    std::ranges::sort(list, {}, &TargetStatus::pid);
    return list;
  }

  std::vector<SiteStatus> sites() override {
    std::vector<SiteStatus> lines = agents().sites();
    uprobes_.describe(lines);
    kprobes_.describe(lines);
    return lines;
  }

  Stats stats() override {
    Stats stats = agents().stats();
    stats.targets += uprobe_targets().size();
    stats.lost_events += backend_->lost();
    stats.untraced_children += targets_.untraced();
    kprobes_.add_stats(stats);
    return stats;
  }

  Result<std::vector<EventName>> static_events() override {
    return backend_->tracefs().static_events();
  }
  Formats& formats() override { return backend_->formats(); }
  ProbeId register_listener(EventName event, RecordListener& listener) override {
    const ProbeId id{next_id_++};
    kprobes_.add_static(id, std::move(event), listener);
    return id;
  }
  const Task& introduce(pid_t tid) override { return tasks_.introduce(tid); }

  void set_labels(std::vector<std::string> names) override {
    backend_->symbols().set_labels(std::move(names));
  }

  void add_target(pid_t pid, const std::string& path,
                  std::function<void(Result<void>)> done) override {
    targets_.add(pid, path, std::move(done));
  }
  Result<void> remove_target(pid_t pid) override { return targets_.remove(pid); }
  std::vector<TargetStatus> uprobe_targets() override {
    std::vector<TargetStatus> list;
    targets_.list(list);
    return list;
  }

 private:
  Engine& agents() const override { return backend_->agents(); }

  bool names_kernel(const Location& location) {
    if (const auto* address = std::get_if<AddressLocation>(&location)) {
      return is_kernel_address(address->address);
    }
    const auto* named = std::get_if<SymbolLocation>(&location);
    return named != nullptr && !named->module.empty() && !named->file &&
           (named->module == kKernelModule ||
            backend_->symbols().has_function(named->module, named->symbol));
  }

  /// With the kernel to look in, having no target is not what is wrong.
  static Error without_hint(Error error) {
    if (error.cause == Cause::kNoTargets) error.cause = Cause::kUnknownSymbol;
    return error;
  }

  void tell_of_stacks() {
    if (std::exchange(has_told_of_stacks_, true)) return;
    backend_->notice("The kernel's probes and events are recorded without call stacks");
  }

  void after_hits(Done done) {
    if (!done) return;
    in_hit_order([&backend = *backend_, done = std::move(done)]() mutable {
      backend.post(std::move(done));
    });
  }

  Loop& loop_;
  std::unique_ptr<Backend> backend_;
  Tasks& tasks_ = backend_->tasks();
  Kprobes kprobes_{*backend_};
  Targets targets_{*backend_};
  Uprobes uprobes_{*backend_, targets_};
  std::uint64_t next_id_ = kFirstOwnId;
  bool were_stacks_asked_ = false;
  bool has_told_of_stacks_ = false;
};

}  // namespace

Result<std::unique_ptr<KernelEngine>> KernelEngine::create(Loop& loop, HitConsumer& consumer) {
  auto backend = Backend::create(loop, consumer);
  UTRACEFS_TRY(backend);
  return std::unique_ptr<KernelEngine>(std::make_unique<JointEngine>(loop, *std::move(backend)));
}

}  // namespace utracefs::probes::kernel
