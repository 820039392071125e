#include "probes/engine/patch/code_state.h"

#include <algorithm>

namespace utracefs::probes {
namespace {

void adopt_trampolines(ModuleCode& code, std::span<const History::Trampoline> trampolines) {
  // Those in place come last, and so are the ones that their sites keep.
  for (const bool in_place : {false, true}) {
    for (const History::Trampoline& found : trampolines) {
      if (found.in_place != in_place) continue;
      PatchPlan plan = found.plan;
      plan.site = plan.site - code.mapping.bias;
      const Site* site = code.file->sites().adopt(plan, found.hook);
      if (site == nullptr) continue;
      auto guest = found.guest_indexes.begin();
      code.file->sites().for_each_served(*site->recipe, [&](const Site& served) {
        const std::uint32_t index = &served == site ? found.index : *guest++;
        code.at(served.number) = {site->recipe, found.handle, index, true, in_place};
      });
    }
  }
}

}  // namespace

Result<ModuleCode> CodeState::load(const Module& module, const Mapping& mapping,
                                   const History& history, Bindings& bindings) {
  const auto earlier = std::ranges::find_if(unloaded_, [&](const ModuleCode& code) {
    return &code.file->sites().binary() == module.binary.get() &&
           code.mapping.bias == mapping.bias && module_of(*code.file) == nullptr;
  });
  if (earlier != unloaded_.end()) {
    ModuleCode code = std::move(*earlier);
    unloaded_.erase(earlier);
    code.mapping = mapping;
    return code;
  }
  const auto past =
      history.trampolines.find(TrampolineHeader::load_of(module.binary->fingerprint, mapping.bias));
  const bool has_past = past != history.trampolines.end();
  auto file =
      has_past ? bindings.own_file(module.binary) : bindings.shared_file(module.binary, files());
  UTRACEFS_TRY(file);
  ModuleCode code{*std::move(file), mapping, {}};
  if (has_past) adopt_trampolines(code, past->second);
  return code;
}

Result<void> CodeState::set_modules(const ModuleList& list, const History& history,
                                    Bindings& bindings, const OnUnloaded& on_unloaded) {
  // A list has the modules that stay first, in their old order.
  std::vector<ModuleCode> before = std::exchange(modules, {});
  for (ModuleCode& code : before) {
    if (modules.size() < list.mappings.size() &&
        list.mappings[modules.size()].id == code.mapping.id) {
      modules.push_back(std::move(code));
      continue;
    }
    on_unloaded(code);
    if (code.sites.empty()) continue;
    if (unloaded_.size() == kMaxUnloaded) unloaded_.erase(unloaded_.begin());
    unloaded_.push_back(std::move(code));
  }
  for (std::size_t i = modules.size(); i < list.mappings.size(); ++i) {
    auto code = load(list.program.modules[i], list.mappings[i], history, bindings);
    UTRACEFS_TRY(code);
    modules.push_back(*std::move(code));
  }
  return {};
}

Bindings::Files CodeState::files() const {
  Bindings::Files files;
  files.reserve(modules.size());
  for (const ModuleCode& code : modules) files.push_back(code.file);
  return files;
}

Bindings::Files CodeState::every_file() const {
  Bindings::Files every = files();
  for (const ModuleCode& code : unloaded_) every.push_back(code.file);
  return every;
}

ModuleCode* CodeState::module_of(const FileBindings& file) {
  const auto found = std::ranges::find_if(
      modules, [&](const ModuleCode& code) { return code.file.get() == &file; });
  return found != modules.end() ? &*found : nullptr;
}

}  // namespace utracefs::probes
