#include "probes/engine/target.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "probes/engine/countdown.h"
#include "probes/engine/hook_sites.h"

namespace utracefs::probes {
namespace {

/// How long a pause, or a loader that is unloading, is waited for before the answer is EBUSY.
constexpr std::chrono::milliseconds kRetryLimit{1000};
constexpr std::chrono::milliseconds kRetryPeriod{2};

Task first_task(const Process& process, pid_t creator) {
  const std::string name = ThreadIds(process.pid(), false).name_of(process.pid());
  return {process.pid(), process.pid(), creator, name};
}

}  // namespace

Target::Target(Context& context, Owner owner, Process process, std::shared_ptr<SharedMemory> shared,
               pid_t creator)
    : context_(context),
      owner_(std::move(owner)),
      process_(std::move(process)),
      shared_(std::move(shared)),
      feed_(std::make_shared<Feed>(shared_, first_task(process_, creator),
                                   process_.in_own_pid_namespace())),
      modules_(context, process_, *shared_),
      patcher_(context, process_),
      bindings_(shared_, *feed_, {process_.pid(), process_.in_own_pid_namespace()}),
      placed_(modules_, patcher_, bindings_),
      retry_(context.loop),
      heartbeat_(context.loop),
      exit_watch_(std::in_place, context.loop, process_.pidfd(),
                  [this] { owner_.on_gone(*this); }) {}

TargetStatus Target::status() const {
  const std::string_view state = state_ == State::kTraced      ? "traced"
                                 : state_ == State::kDetaching ? "detaching"
                                                               : "starting";
  return {pid(), first_task(process_, 0).name, state};
}

void Target::note_filters(std::string_view status) const {
  const std::uint32_t filters = seccomp_filters(status);
  if (filters > 0) shared_->control().filtered = 1;
  if (filters > context_.own_filters) shared_->control().own_filter = 1;
}

void Target::start(std::shared_ptr<Caller> holder) {
  if (state_ != State::kJoining) return;
  state_ = State::kStarting;
  holder_ = std::move(holder);
  advance();
}

void Target::want(ProbeId probe) {
  // A target that has not started will look at all probes when it does.
  if (state_ == State::kStarting || state_ == State::kTraced) wanted_.push_back(probe);
}

void Target::settle(Loop::Task done) {
  if (state_ != State::kStarting && state_ != State::kTraced) {
    done();
    return;
  }
  waiters_.push_back(std::move(done));
  advance();
}

void Target::restore(std::function<void(const Result<void>&)> done) {
  if (state_ == State::kGone || state_ == State::kJoining || !patcher_.has_lingering()) {
    done({});
    return;
  }
  restorers_.push_back(std::move(done));
  advance();
}

void Target::begin_detach() {
  if (state_ == State::kDetaching) return;
  state_ = State::kDetaching;
  if (feed_->is_corrupt()) modules_.distrust_loader();
  wanted_.clear();
  unhooked_.clear();
  shared_->control().watch_loader = 0;
  placed_.remove_all();
  patcher_.release_hooks();
  // What is under way may take long, and is of no use now.
  waiting_ = false;
  retry_.cancel();
}

void Target::detach_now() {
  waiters_.clear();
  restorers_.clear();
  if (state_ != State::kJoining) {
    begin_detach();
    const auto give_up = std::chrono::steady_clock::now() + kRetryLimit / 4;
    for (;;) {
      if (!modules_.is_current()) static_cast<void>(scan_modules());
      const auto restored = modules_.while_pinned([this] { return patcher_.restore(); });
      if (restored || restored.error().cause != Cause::kTryAgain ||
          std::chrono::steady_clock::now() > give_up) {
        break;
      }
      std::this_thread::sleep_for(kRetryPeriod);
    }
  }
  abandon();
}

void Target::abandon() {
  state_ = State::kGone;
  placed_.remove_all();
  // The gate closes last, since the loader's hook keeps modules in place only while it is open.
  process_.close_gate();
  shared_->control().watch_loader = 0;
  modules_.release_loader();
  modules_.clear();
  if (process_.is_running()) shared_->discard_rings();
  retry_.cancel();
  heartbeat_.cancel();
  exit_watch_.reset();
  for (const Loop::Task& waiter : std::exchange(waiters_, {})) waiter();
  for (const auto& restorer : std::exchange(restorers_, {})) restorer({});
}

Loop::Task Target::resume() {
  waiting_ = true;
  return [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->waiting_ = false;
      self->advance();
    }
  };
}

bool Target::retry_later() {
  const auto now = std::chrono::steady_clock::now();
  if (!give_up_at_) give_up_at_ = now + kRetryLimit;
  if (now >= *give_up_at_) return false;
  retry_.start(kRetryPeriod, resume());
  return true;
}

void Target::advance() {
  if (waiting_ || state_ == State::kGone || state_ == State::kJoining) return;
  const auto self = shared_from_this();
  heartbeat_.cancel();
  const bool done = update_modules() == Step::kDone && place_wanted() == Step::kDone &&
                    arm() == Step::kDone && try_restore() == Step::kDone;
  if (state_ == State::kGone) return;
  if (!done) {
    keep_loader_waiting();
    return;
  }
  give_up_at_.reset();
  holder_.reset();
  if (state_ == State::kStarting) state_ = State::kTraced;
  modules_.release_loader();
  report_refusals();
  if (state_ == State::kGone) return;
  if (bindings_.has_retired() || (patcher_.has_lingering() && restorers_.empty())) {
    owner_.on_garbage();
  }
  const Result<void> restored = restored_;
  for (const auto& restorer : std::exchange(restorers_, {})) restorer(restored);
  for (const Loop::Task& waiter : std::exchange(waiters_, {})) waiter();
}

void Target::keep_loader_waiting() {
  modules_.reassure_loader();
  heartbeat_.start(std::chrono::seconds(1), [this] { keep_loader_waiting(); });
}

Result<ModuleList::Change> Target::scan_modules() {
  // Hits in a module that has gone must be read before it is forgotten.
  if (state_ == State::kTraced) owner_.flush();
  auto change =
      modules_.update([this](const Module& module) { return patcher_.was_reloaded(module); });
  if (change && change->unopened.empty()) UTRACEFS_TRY(apply(*change));
  return change;
}

Target::Step Target::update_modules() {
  if (modules_.is_current()) return Step::kDone;
  const auto change = scan_modules();
  if (!change) {
    if (change.error().cause == Cause::kTryAgain) {
      if (retry_later()) return Step::kWaiting;
      stuck_at_ = shared_->data().loader.serial.load();
      return Step::kDone;
    }
    if (process_.is_running()) {
      context_.notice(
          fmt::format("process {} is no longer traced: {}", pid(), change.error().message));
      ++context_.totals.dropped_targets;
    }
    owner_.on_gone(*this);
    return Step::kWaiting;
  }
  if (change->unopened.empty() || state_ == State::kDetaching) return Step::kDone;
  context_.binaries.open(change->unopened,
                         [weak = weak_from_this(), sources = change->unopened,
                          then = resume()](const std::vector<Binaries::Opened>& results) {
                           const auto self = weak.lock();
                           for (std::size_t i = 0; self && i < results.size(); ++i) {
                             self->modules_.note_opened(sources[i], results[i]);
                           }
                           then();
                         });
  return Step::kWaiting;
}

void Target::update_modules_now() {
  if (state_ != State::kTraced || !owes_modules()) return;
  const auto change = scan_modules();
  if (change && !change->unopened.empty()) {
    for (const Binaries::Source& source : change->unopened) {
      modules_.note_opened(source, context_.binaries.open_now(source));
    }
    static_cast<void>(scan_modules());
  }
  advance_soon();
}

void Target::advance_soon() {
  context_.loop.post([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->advance();
  });
}

bool Target::owes_modules() const {
  return (state_ == State::kStarting || state_ == State::kTraced) && !modules_.is_current() &&
         stuck_at_ != shared_->data().loader.serial.load();
}

Result<void> Target::apply(const ModuleList::Change& change) {
  for (const auto& module : change.removed) {
    std::erase(unhooked_, module.get());
    placed_.remove_from(*module);
    patcher_.remove_module(*module);
  }
  Result<void> updated = patcher_.update(modules_.agent_info());
  for (const Module* module : change.added) {
    patcher_.add_module(*module);
    if (has_hook_sites(*module) && state_ != State::kDetaching) unhooked_.push_back(module);
  }
  std::vector<MappedModules::Entry> entries;
  for (const auto& module : modules_.all()) {
    entries.push_back({module->range, {module->binary->image, module->bias}, module->placement});
  }
  std::ranges::sort(entries, {}, [](const auto& entry) { return entry.range.begin; });
  feed_->modules.set(std::move(entries));

  for (const auto& [id, probe] : owner_.probes) {
    if (probe->enabled && placed_.is_affected_by(*probe, change.added)) want(id);
  }
  return updated;
}

Target::Step Target::wait_for_analysis(const std::set<std::shared_ptr<Binary>>& binaries) {
  if (binaries.empty()) return Step::kDone;
  Countdown countdown(resume());
  for (const auto& binary : binaries) context_.binaries.analyse(binary, countdown.add());
  countdown.start();
  return Step::kWaiting;
}

Target::Step Target::place_wanted() {
  std::set<std::shared_ptr<Binary>> unanalysed;
  for (const Module* module : unhooked_) {
    if (!module->binary->code) unanalysed.insert(module->binary);
  }
  if (!unanalysed.empty()) return wait_for_analysis(unanalysed);
  for (const Module* module : std::exchange(unhooked_, {})) add_hooks(*module, patcher_);

  // The hooks do not see a filter that a program installs with its own instructions.
  if (!wanted_.empty() && state_ == State::kTraced) {
    if (const auto status = read_file(process_.directory() + "/status")) note_filters(*status);
  }
  for (const ProbeId id : std::exchange(wanted_, {})) {
    const auto found = owner_.probes.find(id);
    if (found == owner_.probes.end() || !found->second->enabled) continue;
    if (auto binary = placed_.enable(found->second)) {
      unanalysed.insert(std::move(binary));
      wanted_.push_back(id);
    }
  }
  return wait_for_analysis(unanalysed);
}

Target::Step Target::arm() {
  if (!patcher_.has_wanted() && !placed_.has_counters_to_raise()) return Step::kDone;
  const auto refuse = [this](Site& site, const Error& error) { this->refuse(site, error); };
  const auto is_unentered = [this](const Module& module) {
    return (holder_ && holder_->is_waiting()) || modules_.is_unentered(module);
  };
  const Result<void> armed = modules_.while_pinned([&]() -> Result<void> {
    UTRACEFS_TRY(patcher_.arm(is_unentered, refuse));
    placed_.raise_counters();
    return {};
  });
  if (armed) return Step::kDone;
  if (retry_later()) return Step::kWaiting;
  patcher_.refuse_wanted(armed.error(), refuse);
  return Step::kDone;
}

Target::Step Target::try_restore() {
  if (restorers_.empty()) return Step::kDone;
  restored_ = modules_.while_pinned([this] { return patcher_.restore(); });
  const bool again = !restored_ && restored_.error().cause == Cause::kTryAgain && retry_later();
  return again ? Step::kWaiting : Step::kDone;
}

void Target::refuse(Site& site, const Error& error) {
  if (site.hook == agent::Hook::kLoaderState && process_.is_running()) {
    context_.notice(fmt::format("process {}: libraries that it loads from now on get no probes: {}",
                                pid(), error.message));
  }
  placed_.refuse(site, error);
}

void Target::report_refusals() {
  const std::vector<ProbeId> refused = placed_.take_new_refusals();
  if (refused.empty()) return;
  if (!process_.is_running()) {
    owner_.on_gone(*this);
    return;
  }
  // One message a batch and one a probe, or a build's thousands of processes would flood the log.
  const Error* first = nullptr;
  std::size_t count = 0;
  for (const ProbeId id : refused) {
    const auto found = owner_.probes.find(id);
    const Error* error = placed_.refusal(id);
    if (found == owner_.probes.end() || error == nullptr || found->second->enablers > 0 ||
        std::exchange(found->second->refusal_reported, true)) {
      continue;
    }
    if (count++ == 0) first = error;
  }
  if (first == nullptr) return;
  const std::string rest =
      count > 1 ? fmt::format(" (and {} more; see utracefs/list)", count - 1) : "";
  context_.notice(fmt::format("process {}: {}{}", pid(), first->message, rest));
}

}  // namespace utracefs::probes
