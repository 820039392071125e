// A target's life, and the loop that drives its work. target_steps.cpp has the steps.

#include "probes/engine/targets/target.h"

#include <thread>

#include "probes/base/task.h"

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
      exit_watch_(std::in_place, context.loop, process_.pidfd(), [this] {
        if (process_.has_exited()) owner_.on_gone(*this);
      }) {}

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
  arming_hooks_ = false;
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

void Target::advance_soon() {
  context_.loop.post([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->advance();
  });
}

bool Target::owes_modules() const {
  return (state_ == State::kStarting || state_ == State::kTraced) && !modules_.is_current() &&
         stuck_at_ != shared_->data().loader.serial.load();
}

}  // namespace utracefs::probes
