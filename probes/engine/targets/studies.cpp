#include "probes/engine/targets/studies.h"

#include "probes/engine/targets/queries.h"

namespace utracefs::probes {
namespace {

/// Work on debug information can take minutes, so it ends with the engine too.
KeepGoing while_engine_lasts(const Context& context, KeepGoing keep_going) {
  return [engine = std::weak_ptr(context.source_lease),
          keep_going = std::move(keep_going)](const std::string& doing) {
    return !engine.expired() && (!keep_going || keep_going(doing));
  };
}

Job<Result<void>> ask_source(Context& context, std::shared_ptr<Study> study,
                             Study::Question question, KeepGoing keep_going) {
  const Latch analysed = analyse(context.loop, question.binary);
  const std::function<Study::Answer()> work =
      [errand = study->errand(question), keep_going = while_engine_lasts(context, keep_going)] {
        return errand(keep_going);
      };
  Study::Answer answer = co_await context.jobs.offload(work, &context.source_workers);
  if (!answer.resolution && answer.resolution.error().code == EINTR) {
    co_return answer.resolution.error();
  }
  co_await context.jobs.wait(analysed);
  for (const std::string& note : study->accept(question, std::move(answer))) context.notice(note);
  co_return Result<void>();
}

Job<> ask_for_target(Context& context, std::shared_ptr<Study> study, Study::Question question,
                     Latch done) {
  // A process that waited its turn may find that another's question was the same.
  const auto ticket = study->turns.ask();
  co_await context.jobs.wait(ticket->admitted);
  const KeepGoing is_wanted = [abandoned = study->abandoned](const std::string&) {
    return !*abandoned;
  };
  if (!study->has_answer(question)) {
    static_cast<void>(co_await ask_source(context, study, question, is_wanted));
  }
  done.set();
}

/// The stripped binaries in which the location's symbol was looked for in vain.
std::set<std::shared_ptr<DebugSource>> sources_without_symbol(const FixedLocation& location,
                                                              const TargetSet& targets) {
  std::set<std::shared_ptr<DebugSource>> sources;
  const auto* where = std::get_if<SymbolLocation>(&location);
  for (const Target* target : targets.distinct()) {
    const Program& program = target->modules().program;
    if (where == nullptr || resolve(location, program)) continue;
    for (const Module& module : program.modules) {
      const bool is_meant =
          where->module.empty() ? module.executable : names_module(*where, module);
      if (is_meant && module.image().lacks_symbols()) sources.insert(module.binary->source);
    }
  }
  return sources;
}

std::optional<Study::Question> next_question_of(const Study& study, const TargetSet& targets) {
  for (const Target* target : targets.distinct()) {
    if (auto question = study.next_question(target->modules().program)) return question;
  }
  return std::nullopt;
}

}  // namespace

Latch answer_question(Context& context, std::shared_ptr<Study> study, Study::Question question) {
  Latch done;
  context.jobs.start(ask_for_target(context, std::move(study), std::move(question), done));
  return done;
}

Job<> count_uncovered_copies(Context& context, const TargetSet& targets) {
  std::map<std::shared_ptr<Binary>, std::set<ImageAddress>> unasked;
  for (const Target* target : targets.distinct()) {
    const Program& program = target->modules().program;
    context.probes.for_each([&](const Probe& probe) {
      if (!is_bare_symbol(probe.location)) return;
      const auto sites = resolve(probe.location, program);
      for (std::size_t i = 0; sites && i < sites->size(); ++i) {
        const auto [module, address] = (*sites)[i];
        const std::shared_ptr<Binary>& binary = program.modules[module].binary;
        if (!binary->copies.contains(address)) unasked[binary].insert(address);
      }
    });
  }
  for (const auto& entry : unasked) {
    const std::function<std::map<ImageAddress, std::size_t>()> work =
        [source = entry.first->source, functions = entry.second,
         keep_going = while_engine_lasts(context, nullptr)] {
          return source->count_copies(functions, keep_going);
        };
    auto counts = co_await context.jobs.offload(work, &context.source_workers);
    entry.first->copies.merge(counts);
  }
}

Job<Result<ProbeSpec>> study_in_targets(Context& context, const TargetSet& targets, ProbeSpec spec,
                                        KeepGoing keep_going) {
  const auto location = fix_location(spec.location, targets, context.symbols);
  if (!location) co_return location.error();
  const auto stripped = sources_without_symbol(*location, targets);
  for (const std::shared_ptr<DebugSource>& source : stripped) {
    const std::function<Result<void>()> work =
        [source, keep_going = while_engine_lasts(context, keep_going)] {
          return source->find_symbols(keep_going);
        };
    const Result<void> found = co_await context.jobs.offload(work, &context.source_workers);
    if (!found && found.error().code == EINTR) co_return found.error();
  }
  if (!needs_study(spec)) co_return spec;
  spec.study = std::make_shared<Study>(*location, spec);
  while (const auto question = next_question_of(*spec.study, targets)) {
    const Result<void> asked = co_await ask_source(context, spec.study, *question, keep_going);
    if (!asked) co_return asked.error();
  }
  spec.args = spec.study->args();
  co_return spec;
}

}  // namespace utracefs::probes
