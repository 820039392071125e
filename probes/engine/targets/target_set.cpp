#include "probes/engine/targets/target_set.h"

#include <fmt/core.h>

#include "probes/base/task.h"

namespace utracefs::probes {
namespace {

using HelloKind = agent::Hello::Kind;

void add_counters(const Target& target, Stats& stats) {
  const agent::Data& data = target.shared()->data();
  if (data.canary != agent::Data::kCanary) return;
  stats.lost_events += data.dropped + data.dropped_without_slot;
  stats.missed_events += data.missed;
  stats.stale_reads += data.stale_reads;
}

}  // namespace

TargetSet::TargetSet(Context& context, const Registrations& probes, Drain& drain,
                     Loop::Task on_garbage)
    : context_(context), probes_(probes), drain_(drain), on_garbage_(std::move(on_garbage)) {
  if (const auto status = read_file("/proc/self/status"))
    context_.own_filters = seccomp_filters(*status);
}

TargetSet::~TargetSet() {
  listener_.reset();
  // The drain reads what the bindings own.
  for (const auto& [pid, target] : targets_) drain_.remove(target->feed());
  for (const auto& [pid, target] : targets_) target->detach_now();
}

Result<void> TargetSet::listen() {
  auto untraced = UntracedLog::create([this](const std::string& text) { context_.notice(text); });
  UTRACEFS_TRY(untraced);
  untraced_.emplace(*std::move(untraced));
  auto listener =
      Listener::open(context_.loop, [this](const auto& caller, const auto& hello, UniqueFd fd) {
        answer(caller, hello, std::move(fd));
      });
  if (!listener) return listener.error();
  listener_ = *std::move(listener);
  apply_settings();
  return {};
}

std::vector<std::shared_ptr<Target>> TargetSet::snapshot() const {
  std::vector<std::shared_ptr<Target>> targets;
  targets.reserve(targets_.size());
  for (const auto& [pid, target] : targets_) targets.push_back(target);
  return targets;
}

std::shared_ptr<Target> TargetSet::find(pid_t pid) const {
  const auto found = targets_.find(pid);
  return found != targets_.end() ? found->second : nullptr;
}

void TargetSet::set_tracing(bool tracing) {
  if (std::exchange(tracing_, tracing) == tracing) return;
  for (const auto& [pid, target] : targets_) {
    if (target->state() == Target::State::kDetaching) continue;
    target->shared()->control().watch_loader = tracing ? 1 : 0;
    // A loader that began to wait has no drain to notice it any more.
    if (!tracing && !target->modules().is_current()) target->advance_soon();
  }
  drain_.set_active(tracing_ && !targets_.empty());
}

void TargetSet::apply_settings() {
  const bool trust = context_.settings.trust_seccomp;
  address_ = fmt::format("{}:{}", listener_->address(), trust ? ~0U : context_.own_filters);
  for (const auto& [pid, target] : targets_)
    target->shared()->control().trust_seccomp = trust ? 1 : 0;
}

void TargetSet::answer(const std::shared_ptr<Caller>& caller, const agent::Hello& hello,
                       UniqueFd fd) {
  untraced_->collect();
  const bool from_client = hello.kind == HelloKind::kArm || hello.kind == HelloKind::kDetach;
  const std::shared_ptr<Target> target = find(from_client ? hello.pid : caller->pid());
  if (from_client && !target) {
    caller->reply(Error{ESRCH, fmt::format("process {} is not traced by this mount", hello.pid)});
    return;
  }
  switch (hello.kind) {
    case HelloKind::kStart:
    case HelloKind::kFork:
    case HelloKind::kAttach:
      if (target) remove(*target);  // it has exec'd
      caller->counts_on_us = hello.kind != HelloKind::kAttach;
      // One that has given up keeps what hooks it has. Its kFailed comes next.
      if (caller->has_spoken_again()) break;
      if (const auto admitted = admit(caller, hello, std::move(fd)); !admitted) {
        caller->reply(admitted);
        if (admitted.error().code != ESRCH && std::exchange(caller->counts_on_us, false)) {
          untraced_->add_refused(caller->pid(), hello.note, admitted.error().message);
        }
      }
      break;
    case HelloKind::kFailed:
      if (std::exchange(caller->counts_on_us, false)) untraced_->add(caller->pid(), hello.note);
      caller->reply({});
      if (target) detach(target, [](const Result<void>&) {});
      break;
    case HelloKind::kCheck:
      if (hello.pid == 0) launched_ = caller->pid();
      caller->reply(check_room(hello.pid));
      break;
    case HelloKind::kAdopt:
      if (fd) listener_->adopt(std::move(fd));
      caller->reply({});
      break;
    case HelloKind::kArm:
      target->start(nullptr);
      target->settle([caller, target] {
        caller->reply(target->state() == Target::State::kTraced
                          ? Result<void>()
                          : Error{ESRCH, "the process has gone, or could not be traced"});
      });
      break;
    case HelloKind::kDetach:
      detach(target, [caller](const Result<void>& result) { caller->reply(result); });
      break;
    default:
      caller->reply(Error{EPROTO, "unknown request"});
  }
}

Result<void> TargetSet::check_room(pid_t pid) {
  if (pid == getpid()) return Error{EDEADLK, "that is the daemon, which cannot trace itself"};
  if (pid != 0 || targets_.size() >= kMaxTargets) remove_departed();
  if (targets_.contains(pid)) return Error{EEXIST, "this mount traces it already"};
  if (targets_.size() < kMaxTargets) return {};
  return Error{ENOSPC, fmt::format("a mount can trace at most {} processes at once", kMaxTargets)};
}

Result<void> TargetSet::admit(const std::shared_ptr<Caller>& caller, const agent::Hello& hello,
                              UniqueFd memory) {
  UTRACEFS_TRY(check_room(0));
  auto process = Process::open(caller->pid(), {hello.info}, std::move(memory));
  if (!process) return process.error();
  auto shared = memory_for({hello.shrink});
  if (!shared) return shared.error();
  agent::Control& control = (*shared)->control();
  control.use_tsc = drain_.uses_tsc() ? 1 : 0;
  control.trust_seccomp = context_.settings.trust_seccomp ? 1 : 0;
  control.watch_loader = tracing_ ? 1 : 0;

  const bool alone = status_field(process->status(), "Threads") == "1";
  const pid_t creator = hello.kind == HelloKind::kAttach ? 0 : process->parent();
  const auto target = std::make_shared<Target>(
      context_,
      Target::Owner{probes_, on_garbage_, [this](Target& gone) { remove(gone); },
                    [this] { drain_.flush(); }},
      *std::move(process), *std::move(shared), creator);
  target->note_filters(target->process().status());
  targets_.emplace(target->pid(), target);
  drain_.add(target->feed());
  drain_.set_active(tracing_);

  const std::weak_ptr<Target> weak = target;
  if (hello.kind == HelloKind::kAttach) {
    // The thread that runs the agent is borrowed, so it is not kept waiting.
    welcome(*target, *caller);
    caller->on_hangup = [weak] {
      if (const auto joined = weak.lock()) joined->start(nullptr);
    };
    return {};
  }
  if (target->pid() == launched_) {
    launched_ = 0;
    caller->progress.emplace(context_.loop, target->pid(), "analysing the program's code");
  }
  target->start(hello.kind == HelloKind::kStart && alone ? caller : nullptr);
  target->settle([this, caller, target] { welcome(*target, *caller); });
  return {};
}

Result<std::shared_ptr<SharedMemory>> TargetSet::memory_for(agent::Geometry geometry) {
  if (spare_ && geometry.shrink == 0) return std::exchange(spare_, nullptr);
  return SharedMemory::create(geometry);
}

void TargetSet::welcome(Target& target, Caller& caller) {
  caller.progress.reset();
  if (target.state() == Target::State::kGone || target.state() == Target::State::kDetaching) {
    caller.reply(Error{ECANCELED, "the daemon has let the process go"});
    return;
  }
  SharedMemory& shared = *target.shared();
  const int fds[] = {shared.control_region.fd(), shared.data_region.fd(), drain_.liveness_fd(),
                     untraced_->fd()};
  caller.reply({}, fds);
  shared.control_region.close_fd();
  shared.data_region.close_fd();
  if (spare_) return;
  if (auto next = SharedMemory::create({})) spare_ = *std::move(next);
}

void TargetSet::attend(pid_t pid) {
  const std::shared_ptr<Target> target = find(pid);
  if (!target || target->state() == Target::State::kDetaching) return;
  if (target->feed()->crowd_to_report.exchange(false)) {
    context_.notice(fmt::format(
        "process {} has over {} threads that hit probes; the hits of the rest count as lost_events",
        pid, agent::kMaxThreads));
  }
  if (!target->feed()->is_corrupt()) {
    target->settle([] {});
    return;
  }
  ++context_.totals.dropped_targets;
  context_.notice(
      fmt::format("process {} is no longer traced: it has overwritten its shared memory", pid));
  detach(target, [](const Result<void>&) {});
}

void TargetSet::detach(const std::shared_ptr<Target>& target,
                       std::function<void(const Result<void>&)> done) {
  drain_.flush();
  target->begin_detach();
  target->restore([this, target, done = std::move(done)](const Result<void>& restored) {
    remove(*target);
    if (restored || restored.error().code == ESRCH) {
      done({});
      return;
    }
    done(Error{restored.error().code,
               "it is no longer traced, but harmless jumps stay in its code: " +
                   restored.error().message});
  });
}

void TargetSet::remove(Target& target) {
  const std::shared_ptr<Target> found = find(target.pid());
  if (found.get() != &target) return;
  targets_.erase(target.pid());
  drain_.remove(target.feed());
  drain_.set_active(tracing_ && !targets_.empty());
  if (!target.feed()->is_corrupt()) add_counters(target, context_.totals);
  target.abandon();
}

void TargetSet::remove_departed() {
  for (const auto& target : snapshot()) {
    if (!target->process().is_running()) remove(*target);
  }
}

void TargetSet::add_stats(Stats& stats) {
  untraced_->collect();
  stats.untraced_children = untraced_->count();
  stats.targets = targets_.size();
  for (const auto& [pid, target] : targets_) {
    add_counters(*target, stats);
    stats.armed_sites += target->patcher().armed_sites();
    stats.draining_pools += target->bindings().collect_pools();
  }
}

}  // namespace utracefs::probes
