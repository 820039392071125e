#include "probes/engine/targets/guard.h"

#include <fmt/core.h>

#include "probes/base/task.h"

namespace utracefs::probes {

TargetGuard::TargetGuard(const Process& process, const SharedMemory& shared, Notice notice)
    : process_(process), shared_(shared), notice_(std::move(notice)) {
  guard().in_own_pid_namespace = process.in_own_pid_namespace() ? 1 : 0;
  note_unseen_filters(seccomp_filters(process.status()));
}

void TargetGuard::configure(const Settings& settings) const {
  guard().trust_seccomp = settings.trust_seccomp ? 1 : 0;
  guard().wait_when_full = settings.wait_when_full ? 1 : 0;
}

void TargetGuard::add_hazards(agent::Hazards hazards, std::string cause) {
  if ((hazards & agent::kForbidsCalls) != 0 && unwatched_.empty()) unwatched_ = std::move(cause);
  if ((hazards & agent::kTakesMemory) != 0) note_memory_hazard(agent::HeapObstacle::kUnwatchedCall);
  guard().hazards.fetch_or(hazards);
}

void TargetGuard::note_memory_hazard(agent::HeapObstacle cause) {
  if (guard().memory_hazard == agent::HeapObstacle::kNone) guard().memory_hazard = cause;
  guard().hazards.fetch_or(agent::kTakesMemory);
}

void TargetGuard::note_module(std::string_view name, const Hooks& hooks, bool ran_unhooked) {
  if (hooks.unhooked != agent::kNoHazard) {
    add_hazards(hooks.unhooked,
                fmt::format("{} has system calls that cannot be hooked, as at {:#x}", name,
                            hooks.first_unhooked.value));
  }
  if ((hooks.unhooked & agent::kSharesState) != 0) {
    notice_(
        fmt::format("process {}: {} may start processes unseen; each is traced, or named as "
                    "untraced, only once it hits a probe or a hook",
                    process_.pid(), name));
  }
  if (ran_unhooked && !hooks.sites.empty()) note_lapse();
}

void TargetGuard::note_unarmed(agent::Hazards hazards) {
  add_hazards(hazards, "a hook on one of its system calls could not be armed");
}

void TargetGuard::note_unseen_filters(std::uint32_t count) {
  if (count <= unseen_filters_) return;
  unseen_filters_ = count;
  const EngineFilters& ours = EngineFilters::get();
  if (count > ours.count()) {
    guard().own_filter = 1;
    guard().forbidden_calls = agent::kEveryCall;
  } else if (!ours.let_read_memory(process_.pid(), count)) {
    guard().forbidden_calls.fetch_or(agent::only(agent::HandlerCall::kReadMemory));
  }
}

void TargetGuard::apply(const GuardSurvey& survey) {
  const std::uint32_t seen = shared_.data().guard.filters_seen;
  note_unseen_filters(survey.filters - std::min(survey.filters, seen));
  if (survey.forbidden_calls) guard().forbidden_calls = *survey.forbidden_calls;
  if (survey.memory_hazard != agent::HeapObstacle::kNone) note_memory_hazard(survey.memory_hazard);
  guard().hazards.fetch_or(survey.hazards);
  guard().lapses.fetch_add(1);
  needs_survey_ = false;
}

void TargetGuard::hooks_are_in(std::uint32_t loader_serial) const {
  guard().hooked_serial = loader_serial;
}

std::string TargetGuard::why_calls_are_forbidden() const {
  if (!unwatched_.empty()) return unwatched_ + ", and one may install a seccomp filter unseen";
  return "it has a seccomp filter that is not known to allow the call";
}

void TargetGuard::report() {
  using Report = agent::GuardReport;
  const std::uint32_t news = shared_.data().guard.shortfalls.load() & ~reported_;
  reported_ |= news;
  const auto tell = [&](std::uint32_t shortfall, const std::string& text) {
    if ((news & shortfall) != 0) notice_(fmt::format("process {}: {}", process_.pid(), text));
  };
  if (news == 0) return;
  const std::string reason =
      why_calls_are_forbidden() + "; if the call is safe, write 1 to utracefs/trust_seccomp";
  tell(Report::kFetchForbidden, "fetches that need process_vm_readv print (fault): " + reason);
  tell(Report::kTimeUnknown,
       "hits that can use neither the TSC nor clock_gettime get the time of the daemon's last "
       "look at the rings: " +
           reason);
  tell(Report::kAheadOfHooks,
       "it ran a new library before the daemon had looked at it; until then, fetches from memory "
       "printed (fault), and hits got the time of the daemon's last look at the rings");
  tell(Report::kTaskUnknown,
       "a task made by a bare clone could not be told from the others; its hits count as "
       "lost_events");
  tell(Report::kIdUntranslated,
       "a thread in another pid namespace went on before the daemon had its id; its hits may have "
       "the process's id");
}

}  // namespace utracefs::probes
