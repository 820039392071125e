#include "probes/engine/targets/reception.h"

#include <fmt/core.h>

#include "probes/base/text.h"

namespace utracefs::probes {

using HelloKind = agent::Hello::Kind;

Result<void> Reception::listen() {
  auto untraced = UntracedLog::create([this](const std::string& text) { context_.notice(text); });
  UTRACEFS_TRY(untraced);
  untraced_.emplace(*std::move(untraced));
  auto listener =
      Listener::open(context_.loop, [this](const auto& caller, const auto& hello, UniqueFd fd) {
        answer(caller, hello, std::move(fd));
      });
  UTRACEFS_TRY(listener);
  listener_ = *std::move(listener);
  doorbell_.emplace(context_.loop, untraced_->doorbell(), [this] { targets_.follow_loaders(); });
  apply_settings();
  return {};
}

void Reception::apply_settings() {
  address_ = fmt::format("{}:{}", listener_->address(),
                         context_.settings.trust_seccomp ? ~0U : context_.own_filters);
}

void Reception::answer(const std::shared_ptr<Caller>& caller, const agent::Hello& hello,
                       UniqueFd fd) {
  untraced_->collect();
  const bool from_client = hello.kind == HelloKind::kArm || hello.kind == HelloKind::kDetach;
  const std::shared_ptr<Target> target = targets_.find(from_client ? hello.pid : caller->pid());
  if (from_client && !target) {
    caller->reply(Error{ESRCH, fmt::format("process {} is not traced by this mount", hello.pid)});
    return;
  }
  switch (hello.kind) {
    case HelloKind::kStart:
    case HelloKind::kFork:
    case HelloKind::kAttach:
      caller->counts_on_us = hello.kind != HelloKind::kAttach;
      context_.jobs.start(admit(caller, hello, std::move(fd)));
      break;
    case HelloKind::kFailed:
      if (std::exchange(caller->counts_on_us, false)) untraced_->add(caller->pid(), hello.note);
      caller->reply({});
      if (target) context_.jobs.start(detach(nullptr, target));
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
      context_.jobs.start(arm(caller, target));
      break;
    case HelloKind::kDetach:
      context_.jobs.start(detach(caller, target));
      break;
    default:
      caller->reply(Error{EPROTO, "unknown request"});
  }
}

Result<void> Reception::check_room(pid_t pid) {
  if (pid == getpid()) return Error{EDEADLK, "that is the daemon, which cannot trace itself"};
  if (pid != 0 || targets_.all().size() >= kMaxTargets) targets_.remove_departed();
  if (targets_.all().contains(pid)) return Error{EEXIST, "this mount traces it already"};
  if (targets_.all().size() < kMaxTargets) return {};
  return Error{ENOSPC, fmt::format("a mount can trace at most {} processes at once", kMaxTargets)};
}

Job<> Reception::admit(std::shared_ptr<Caller> caller, agent::Hello hello, UniqueFd memory) {
  // It has exec'd, or joins again with less memory. Then a batch may still be writing to it.
  std::weak_ptr<Target> target = targets_.find(caller->pid());
  const bool is_new = target.expired();
  if (!is_new && target.lock()->process().is_running()) {
    const Latch halted = target.lock()->halt();
    co_await context_.jobs.wait(halted);
  }
  if (const auto former = targets_.find(caller->pid())) targets_.remove(*former);
  // One that has given up keeps what hooks it has. Its kFailed comes next.
  if (caller->has_given_up()) co_return;

  TellAgent tell_agent;
  if (hello.help == agent::Hello::Help::kWriteJumps && context_.settings.follow_children) {
    tell_agent = forecast_.open(caller->sender());
  }
  if (const auto added = add_target(*caller, hello, std::move(memory))) {
    target = *added;
  } else {
    caller->reply(added.error());
    if (added.error().code != ESRCH && std::exchange(caller->counts_on_us, false)) {
      untraced_->add_refused(caller->pid(), hello.note, added.error().message);
    }
    co_return;
  }

  if (hello.kind == HelloKind::kAttach) {
    // The thread that runs the agent is borrowed, so it is not kept waiting.
    caller->on_hangup = [target] {
      if (const auto joined = target.lock()) joined->start(Target::Entry::kRunning);
    };
  } else if (is_new && !context_.settings.follow_children &&
             (hello.kind == HelloKind::kFork || targets_.find(target.lock()->process().parent()))) {
    caller->counts_on_us = false;
    static_cast<void>(co_await targets_.detach(target));
  } else {
    if (caller->pid() == launched_) {
      launched_ = 0;
      caller->progress.emplace(context_.loop, caller->pid(), "analysing the program's code");
    }
    const bool is_starting = hello.kind == HelloKind::kStart &&
                             status_field(target.lock()->process().status(), "Threads") == "1";
    const Latch started = target.lock()->start(
        is_starting ? Target::Entry::kStarting : Target::Entry::kRunning, std::move(tell_agent));
    co_await context_.jobs.wait(started);
  }
  welcome(target.lock().get(), *caller);
}

Result<std::shared_ptr<Target>> Reception::add_target(const Caller& caller,
                                                      const agent::Hello& hello, UniqueFd memory) {
  UTRACEFS_TRY(check_room(0));
  auto shared = spare_ && hello.shrink == 0 ? std::exchange(spare_, nullptr)
                                            : SharedMemory::create({hello.shrink});
  UTRACEFS_TRY(shared);
  if (hello.help != agent::Hello::Help::kNone && context_.settings.follow_children) {
    const auto bindings = context_.bindings_for((*shared)->geometry);
    UTRACEFS_TRY(bindings);
    caller.send_regions(descriptors(**shared, **bindings));
    (*shared)->close_fds();
  }
  auto process = Process::open(caller.pid(), {hello.info}, std::move(memory));
  UTRACEFS_TRY(process);
  const pid_t creator = hello.kind == HelloKind::kAttach ? 0 : process->parent();
  return targets_.add(
      *std::move(process), *std::move(shared), creator,
      hello.kind == HelloKind::kStart ? Target::Past::kNone : Target::Past::kUnknown);
}

Reception::Descriptors Reception::descriptors(const SharedMemory& shared,
                                              const Bindings& bindings) {
  return {shared.control_region.fd(), shared.data_region.fd(), context_.drain.liveness_fd(),
          untraced_->fd(), bindings.fd()};
}

void Reception::welcome(const Target* target, Caller& caller) {
  caller.progress.reset();
  if (target == nullptr || target->state() == Target::State::kGone ||
      target->state() == Target::State::kDetaching) {
    caller.reply(Error{ECANCELED, "the daemon has let the process go"});
    return;
  }
  SharedMemory& shared = *target->shared();
  const Descriptors fds = descriptors(shared, *target->patcher().bindings());
  caller.reply({}, shared.has_fds() ? fds : std::span<const int>());
  shared.close_fds();
  if (spare_) return;
  if (auto next = SharedMemory::create({})) spare_ = *std::move(next);
}

Job<> Reception::arm(std::shared_ptr<Caller> caller, std::weak_ptr<Target> target) {
  const Latch started =
      target.expired() ? Latch::already_set() : target.lock()->start(Target::Entry::kRunning);
  co_await context_.jobs.wait(started);
  if (!target.expired() && target.lock()->state() == Target::State::kTraced) {
    caller->reply({});
  } else {
    caller->reply(Error{ESRCH, "the process has gone, or could not be traced"});
  }
}

Job<> Reception::detach(std::shared_ptr<Caller> caller, std::weak_ptr<Target> target) {
  const Result<void> detached = co_await targets_.detach(std::move(target));
  if (caller) caller->reply(detached);
}

}  // namespace utracefs::probes
