// How a target's list of modules is made, and who is told of it.

#include <fmt/core.h>

#include <algorithm>

#include "probes/engine/targets/target.h"

namespace utracefs::probes {

bool Target::owes_modules() const {
  return is_traced() && !loader_.is_current() && stuck_at_ != loader_.read().serial;
}

void Target::inherit(const Target& parent) {
  if (parent.state_ != State::kTraced || parent.on_errand_ || parent.edition_ == 0 ||
      parent.edition_ != process_->first_edition() || !parent.loader_.is_current() ||
      parent.patcher_.bindings() != patcher_.bindings()) {
    return;
  }
  past_ = Past::kNone;
  edition_ = parent.edition_;
  loader_.note_list({}, 0);
  patcher_.inherit(parent.patcher_);
  set_modules(parent.modules_);
}

void Target::update_modules_now() {
  if (state_ != State::kTraced || round_ || !owes_modules()) return;
  static_cast<void>(take_findings(survey_errand()()));
  ask_round();
}

std::function<Result<Target::Findings>()> Target::survey_errand() {
  edition_ = ++context_.last_edition;
  return
      [process = process_, loader = loader_, &binaries = context_.binaries, before = modules_,
       witnesses = patcher_.witnesses(), edition = edition_, past = past_]() -> Result<Findings> {
        process->set_edition(edition);
        const auto was_reloaded = [&](const Mapping& mapping) {
          const auto witness = witnesses.find(mapping.id);
          if (witness == witnesses.end()) return false;
          Patch found = witness->second;
          return process->memory().read(found.address, {found.bytes.data(), found.size}) &&
                 found.bytes == witness->second.bytes;
        };
        auto survey = survey_modules(*process, loader, binaries, *before, was_reloaded);
        UTRACEFS_TRY(survey);
        auto history =
            past == Past::kNone ? History() : History::read(process->memory(), survey->agent);
        UTRACEFS_TRY(history);
        return Findings{*std::move(survey), *std::move(history)};
      };
}

Result<void> Target::take_findings(const Result<Findings>& findings) {
  UTRACEFS_TRY(findings);
  const Survey& survey = findings->survey;
  for (const std::string& complaint : survey.complaints) {
    context_.notice(fmt::format("process {}: {}", pid(), complaint));
  }
  past_ = Past::kNone;
  loader_.note_list(survey.loader, modules_->last_id + 1);
  UTRACEFS_TRY(patcher_.set_modules(*survey.modules, survey.agent, findings->history));
  set_modules(survey.modules);
  return {};
}

void Target::set_modules(std::shared_ptr<const ModuleList> modules) {
  const std::uint64_t last_known = modules_->last_id;
  std::vector<std::shared_ptr<Placement>> former = std::exchange(placements_, {});
  std::vector<MappedModules::Entry> entries;
  for (std::size_t i = 0; i < modules->mappings.size(); ++i) {
    const Module& module = modules->program.modules[i];
    const Mapping& mapping = modules->mappings[i];
    if (mapping.id > last_known) {
      placements_.push_back(context_.symbols.enter(module.binary, mapping.bias, module.executable));
      if (context_.announcer.is_listening()) {
        announcements_.push_back(context_.announcer.announce(module));
      }
    } else {
      const auto old = std::ranges::lower_bound(modules_->mappings, mapping.id, {}, &Mapping::id);
      placements_.push_back(std::move(former[old - modules_->mappings.begin()]));
    }
    entries.push_back({mapping.range,
                       {module.binary->image, mapping.bias},
                       placements_.back(),
                       patcher_.code().modules[i].file->number()});
  }
  modules_ = std::move(modules);
  context_.drain.mark(feed_->change_modules(std::move(entries)), Drain::Haste::kAtLeisure);
  std::erase(former, nullptr);
  context_.leave_later(std::move(former));
  if (state_ == State::kDetaching) return;
  set_program(
      context_.programs.enter(patcher_.bindings(), modules_->program, patcher_.code().files()));
}

void Target::set_program(std::shared_ptr<ProgramProbes> program) {
  if (!former_program_) former_program_ = std::move(program_);
  if (program_) context_.programs.leave(*program_);
  program_ = std::move(program);
  if (!program_) leave_former_program();
}

void Target::leave_former_program() {
  if (const auto former = std::exchange(former_program_, nullptr)) context_.programs.leave(*former);
  if (patcher_.bindings()->has_retired()) context_.on_garbage();
}

}  // namespace utracefs::probes
