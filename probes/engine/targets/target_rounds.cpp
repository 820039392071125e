// A target's work, from top to bottom.

#include <fmt/core.h>

#include <algorithm>

#include "probes/engine/targets/reports.h"
#include "probes/engine/targets/studies.h"
#include "probes/engine/targets/target.h"
#include "probes/libc/loaded_files.h"

namespace utracefs::probes {
namespace {

/// How long a pause, or a loader that is unloading, is waited for before the answer is EBUSY.
constexpr std::chrono::milliseconds kRetryLimit{1000};
constexpr std::chrono::milliseconds kRetryPeriod{2};

}  // namespace

const std::shared_ptr<Target::Round>& Target::ask_round() {
  context_.strand.check();
  if (!next_round_) {
    next_round_ = std::make_shared<Round>();
    if (!round_) jobs_->start(serve());
  }
  return next_round_;
}

Job<> Target::serve() {
  do {
    co_await jobs_->yield();
    round_ = std::exchange(next_round_, nullptr);
    if (is_traced()) co_await arm();
    if (round_->restores) round_->restored = co_await restore_lingering();
    if (is_traced()) co_await report();
    if (is_traced()) let_process_go_on();
    round_->done.set();
  } while (next_round_);
  round_.reset();
}

Job<> Target::arm() {
  Retries retries;
  Result<void> armed;
  for (bool again = true; again;) {
    armed = co_await arm_once();
    again = armed ? patcher_.has_queued(Patcher::Which::kAll) || loader_.is_in_doubt()
                  : co_await wait_to_retry(retries, armed);
    if (!is_traced()) co_return;
  }
  if (armed) co_return;
  if (!loader_.is_current()) stuck_at_ = loader_.read().serial;
  patcher_.refuse_queued(armed.error());
}

Job<Result<void>> Target::arm_once() {
  const Result<void> known = co_await follow_loader();
  if (known && entry_ == Entry::kStarting) co_await use_stencil();
  bool goes_on = co_await follow_probes();
  if (!goes_on || !known) co_return known;
  if (entry_ == Entry::kStarting || !patcher_.has_queued(Patcher::Which::kHooks)) {
    co_await guard_modules();
    if (!is_traced()) co_return Result<void>();
  }

  if (patcher_.has_queued(Patcher::Which::kAll)) {
    const auto ticket = context_.batches.ask();
    co_await jobs_->wait(ticket->admitted, stop_arming_);
    goes_on = co_await follow_probes();
    if (!goes_on) co_return Result<void>();
    // Until the loader's hook is in, a library can go unnoticed, and another take its address.
    const bool hooks_first =
        entry_ == Entry::kRunning && patcher_.has_queued(Patcher::Which::kHooks);
    Patcher::Work work =
        entry_ == Entry::kStarting
            ? patcher_.arm_new_program()
            : patcher_.arm(hooks_first ? Patcher::Which::kHooks : Patcher::Which::kAll);
    const std::uint64_t writes_before = writes_;
    const Result<void> written = co_await write(std::move(work));
    // Each new list has refused hooks tried again, so one is asked for only after some progress.
    if (hooks_first && writes_ != writes_before) loader_.doubt();
    hooked_late_ = hooked_late_ || hooks_first;
    if (!written || hooks_first) co_return written;
  }
  if (!patcher_.has_counters_due()) co_return Result<void>();
  const LoaderWatch::Pin pin(loader_);
  if (!pin.holds()) co_return loader_is_busy();
  if (patcher_.raise_counters()) edition_ = 0;
  co_return Result<void>();
}

Job<Result<void>> Target::follow_loader() {
  if (loader_.is_current()) co_return Result<void>();
  const auto survey = survey_errand();
  on_errand_ = true;
  keep_loader_waiting();
  const Result<Findings> findings = co_await jobs_->offload(survey, context_.workers.get());
  on_errand_ = false;
  if (state_ == State::kGone) co_return Error{ESRCH, "the process has gone"};
  const Result<void> taken = take_findings(findings);
  if (!taken && taken.error().cause != Cause::kTryAgain) give_up(taken.error());
  co_return taken;
}

/// The tables are filled afterwards, while the agent may still be busy with its part.
Job<> Target::use_stencil() {
  const bool goes_on = co_await advance_program();
  if (!goes_on || !program_->first_start || !patcher_.is_untouched()) co_return;
  co_await guard_modules();
  // If it does not suit, an ordinary batch follows.
  Retries retries;
  for (bool again = true; again && entry_ == Entry::kStarting;) {
    if (!is_traced() || !program_ || !program_->first_start) co_return;
    Patcher::Work work = patcher_.replay(program_->first_start);
    work.tell_agent = tell_agent_;
    const Result<void> written = co_await write(std::move(work));
    again = co_await wait_to_retry(retries, written);
  }
}

Job<bool> Target::follow_probes() {
  const bool goes_on = co_await advance_program();
  if (!goes_on) co_return false;
  patcher_.follow(program_);
  leave_former_program();
  co_return true;
}

Job<bool> Target::advance_program() {
  while (is_traced() && program_) {
    const ProgramProbes::Progress progress = program_->advance({});
    if (progress.done) co_return true;
    keep_loader_waiting();
    if (const auto& study = progress.to_study) {
      const Latch answered =
          answer_question(context_, study, *study->next_question(program_->program()));
      co_await jobs_->wait(answered, stop_arming_);
    }
    if (progress.to_analyse) {
      const Latch analysed = analyse(context_.loop, progress.to_analyse);
      co_await jobs_->wait(analysed, stop_arming_);
    }
    co_await jobs_->yield();
  }
  co_return false;
}

/// For when the hooks are in, or will be before the program starts.
Job<> Target::guard_modules() {
  for (const auto& [site, error] : patcher_.take_refused_hooks()) {
    guard_.note_unarmed(site.hazards);
    if (site.hook != agent::Hook::kLoaderState || !process_->is_running()) continue;
    context_.notice(fmt::format("process {}: libraries that it loads from now on get no probes: {}",
                                pid(), error.message));
  }
  for (std::size_t i = 0; i < modules_->mappings.size(); ++i) {
    const Binary& binary = *modules_->program.modules[i].binary;
    const std::uint64_t id = modules_->mappings[i].id;
    if (id <= last_guarded_ || !binary.needs_hooks) continue;
    guard_.note_module(binary.name, binary.hooks, hooked_late_ && !loader_.is_unentered(id));
    const std::vector<Site*>& sites = patcher_.code().modules[i].file->hooks();
    for (std::size_t hook = 0; hook < sites.size(); ++hook) {
      if (sites[hook]->state != Site::State::kRefused) continue;
      guard_.note_unarmed(binary.hooks.sites[hook].hazards);
    }
  }
  last_guarded_ = modules_->last_id;
  hooked_late_ = false;
  const std::uint32_t serial = loader_.listed_serial();
  if (guard_.needs_survey()) {
    const auto survey = [process = process_] { return survey_process(*process); };
    on_errand_ = true;
    keep_loader_waiting();
    const GuardSurvey found = co_await jobs_->offload(survey, context_.workers.get());
    on_errand_ = false;
    guard_.apply(found);
  }
  guard_.hooks_are_in(serial);
}

Job<Result<void>> Target::restore_lingering() {
  Retries retries;
  Result<void> restored;
  for (bool again = state_ != State::kGone; again;) {
    restored = co_await restore_once();
    again = co_await wait_to_retry(retries, restored);
  }
  co_return restored;
}

Job<Result<void>> Target::restore_once() {
  const Result<void> known = co_await follow_loader();
  if (!known || !patcher_.has_lingering()) co_return known;
  const auto ticket = context_.batches.ask();
  co_await jobs_->wait(ticket->admitted);
  if (state_ == State::kGone) co_return Result<void>();
  round_->had_lingering = true;
  co_return co_await write(patcher_.restore());
}

Job<Result<void>> Target::write(Patcher::Work work) {
  if (work.batch.is_empty() && !work.replay) co_return Result<void>();
  work_ = std::make_shared<Patcher::Work>(std::move(work));
  const auto errand = write_errand();
  on_errand_ = true;
  keep_loader_waiting();
  const bool is_starting = co_await jobs_->offload(errand, context_.workers.get());
  if (!is_starting) entry_ = Entry::kRunning;
  on_errand_ = false;
  co_return finish_write();
}

std::function<bool()> Target::write_errand() {
  work_->batch.allow_pause = context_.settings.allow_pause;
  work_->batch.live_write = context_.live_write;
  edition_ = ++context_.last_edition;
  return [process = process_, work = work_, loader = loader_, entry = entry_, edition = edition_] {
    const LoaderWatch::Pin pin(loader);
    const Process::Stage stage = process->begin_writing();
    const bool is_starting = stage != Process::Stage::kRunning && entry == Entry::kStarting;
    // A batch for a program that has started meanwhile would have its hooks and probes together.
    if (pin.holds() && stage != Process::Stage::kPatchingItself &&
        (is_starting || entry == Entry::kRunning)) {
      for (std::size_t i = 0; i < work->patches.size(); ++i) {
        work->batch.patches[i].unentered =
            is_starting || loader.is_unentered(work->patches[i].load);
      }
      work->write(*process);
    }
    process->set_edition(edition);
    return is_starting;
  };
}

Result<void> Target::finish_write() {
  const auto work = std::exchange(work_, nullptr);
  if (work->outcome) {
    writes_ += work->outcome->writes;
    context_.totals.patches += work->outcome->writes;
    context_.totals.pauses += work->outcome->pauses;
    context_.totals.stencil_starts += work->replayed ? 1 : 0;
  }
  return patcher_.finish(*work);
}

Job<bool> Target::wait_to_retry(Retries& retries, const Result<void>& result) {
  if (result || result.error().cause != Cause::kTryAgain || state_ == State::kGone) co_return false;
  if (!retries.deadline) retries.deadline = Jobs::Clock::now() + kRetryLimit;
  if (Jobs::Clock::now() >= *retries.deadline) co_return false;
  keep_loader_waiting();
  co_await jobs_->sleep(kRetryPeriod);
  co_return true;
}

Job<> Target::report() {
  if (!program_) co_return;
  co_await guard_modules();
  if (!is_traced() || !program_) co_return;
  std::vector<ProbeId> refused = patcher_.take_refused();
  if (!refused.empty() && !process_->is_running()) {
    give_up({ESRCH, "the process has gone"});
    co_return;
  }
  std::ranges::copy(program_->take_refused(), std::back_inserter(refused));
  const auto reason_of = [this](ProbeId probe) { return refusal(probe); };
  if (const auto text = describe_refusals(context_.probes, refused, reason_of)) {
    context_.notice(fmt::format("process {}: {}", pid(), *text));
  }
  const auto describe = mismatch_errand(context_.probes, program_->take_unmatched(), modules_);
  if (!describe) co_return;
  keep_loader_waiting();
  const std::string text = co_await jobs_->offload(describe, context_.workers.get());
  context_.notice(fmt::format("process {}: {}", pid(), text));
}

const Error* Target::refusal(ProbeId probe) const {
  const Error* shared = program_ ? program_->refusal(probe) : nullptr;
  return shared != nullptr ? shared : patcher_.refusal(probe);
}

void Target::let_process_go_on() {
  if (patcher_.has_lingering() && !round_->restores) context_.on_garbage();
  std::erase_if(announcements_, [](const Latch& answered) { return answered.is_set(); });
  if (!announcements_.empty()) {
    keep_loader_waiting();
    jobs_->start(settle_after(announcements_.back()));
    return;
  }
  // What was enabled in answer to an announcement may not have been seen by this round.
  if (next_round_ && context_.announcer.is_listening() && program_ && program_->is_behind()) return;
  heartbeat_.cancel();
  entry_ = Entry::kRunning;
  tell_agent_ = nullptr;
  state_ = State::kTraced;
  loader_.release();
  started_.set();
}

Job<> Target::settle_after(Latch announcement) {
  co_await jobs_->wait(announcement);
  settle();
}

void Target::keep_loader_waiting() {
  loader_.reassure();
  if (heartbeat_.pending()) return;
  heartbeat_.start(std::chrono::milliseconds(250), [this] {
    if (round_ || !announcements_.empty()) keep_loader_waiting();
  });
}

}  // namespace utracefs::probes
