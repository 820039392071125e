// A target's life. target_rounds.cpp has its work, and target_modules.cpp its list of modules.

#include "probes/engine/targets/target.h"

#include <fmt/core.h>

#include "probes/base/task.h"

namespace utracefs::probes {

Target::Target(Context& context, std::shared_ptr<Process> process,
               std::shared_ptr<SharedMemory> shared, std::shared_ptr<Bindings> bindings,
               pid_t creator, Past past, std::function<void(Target&)> on_gone)
    : context_(context),
      on_gone_(std::move(on_gone)),
      process_(std::move(process)),
      shared_(std::move(shared)),
      feed_(std::make_shared<Feed>(shared_, bindings->sources(),
                                   Task{pid(), pid(), creator, process_->first_name()},
                                   process_->in_own_pid_namespace())),
      loader_(shared_),
      patcher_(std::move(bindings), shared_, process_),
      guard_(*process_, *shared_, [&context](const std::string& text) { context.notice(text); }),
      past_(past),
      heartbeat_(context.loop),
      exit_watch_(std::in_place, context.loop, process_->pidfd(),
                  [this] {
                    if (process_->has_exited()) on_gone_(*this);
                  }),
      jobs_(std::in_place, context.loop) {
  guard_.configure(context.settings);
  if (creator == 0 && past == Past::kUnknown) guard_.note_lapse();  // an attach
  context_.drain.add(feed_);
}

TargetStatus Target::status() const {
  const std::string_view state = state_ == State::kTraced      ? "traced"
                                 : state_ == State::kDetaching ? "detaching"
                                                               : "starting";
  return {pid(), ThreadIds(pid(), false).name_of(pid()), state,
          agent::kHeapObstacleNames[static_cast<int>(heap_.obstacle())]};
}

Latch Target::start(Entry entry, TellAgent tell_agent) {
  if (state_ == State::kJoining) {
    state_ = State::kStarting;
    entry_ = entry;
    tell_agent_ = std::move(tell_agent);
    ask_round();
  }
  return started_;
}

Latch Target::settle() { return is_traced() ? ask_round()->done : Latch::already_set(); }

std::shared_ptr<const Target::Round> Target::restore() {
  if (!is_traced() && state_ != State::kDetaching) {
    return std::make_shared<Round>(Round{Latch::already_set(), true, false, {}});
  }
  ask_round()->restores = true;
  return next_round_;
}

void Target::begin_detach() {
  state_ = State::kDetaching;
  if (feed_->is_corrupt()) loader_.distrust();
  loader_.set_waiting(false);
  stop_arming_.set();
  if (const LoaderWatch::Pin pin(loader_); pin.holds()) patcher_.lower_counters();
  patcher_.release_all();
  set_program(nullptr);
}

std::shared_ptr<const Target::Round> Target::detach() {
  if (state_ != State::kDetaching && state_ != State::kGone) begin_detach();
  return restore();
}

Latch Target::halt() {
  state_ = State::kGone;
  stop_arming_.set();
  return round_ ? round_->done : Latch::already_set();
}

std::function<bool()> Target::begin_last_restore() {
  if (work_) static_cast<void>(finish_write());
  if (state_ == State::kJoining || state_ == State::kGone) return nullptr;
  if (state_ != State::kDetaching) begin_detach();
  if (!loader_.is_current()) static_cast<void>(take_findings(survey_errand()()));
  work_ = std::make_shared<Patcher::Work>(patcher_.restore());
  return write_errand();
}

bool Target::finish_last_restore() {
  const Result<void> restored = finish_write();
  return !restored && restored.error().cause == Cause::kTryAgain;
}

void Target::give_up(const Error& error) {
  if (process_->is_running()) {
    context_.notice(fmt::format("process {} is no longer traced: {}", pid(), error.message));
    ++context_.totals.dropped_targets;
  }
  halt();
  context_.loop.post([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->on_gone_(*self);
  });
}

bool Target::abandon() {
  context_.strand.check();
  state_ = State::kGone;
  jobs_.reset();
  heartbeat_.cancel();
  exit_watch_.reset();
  set_program(nullptr);
  // The gate closes last, since the loader's hook keeps modules in place only while it is open.
  const bool lives_on = process_->close_gate();
  loader_.set_waiting(false);
  loader_.release();
  context_.drain.remove(feed_, lives_on ? Drain::Rings::kDiscard : Drain::Rings::kLeave);
  context_.leave_later(std::exchange(placements_, {}));
  started_.set();
  for (const auto& round : {round_, next_round_}) {
    if (round) round->done.set();
  }
  return lives_on;
}

void Target::lower_counter(const Binding& disabled) {
  // The module may just have been unloaded, and then the address is no longer the counter's.
  if (const LoaderWatch::Pin pin(loader_); pin.holds() && patcher_.lower_counter(disabled))
    edition_ = 0;
}

}  // namespace utracefs::probes
