#include "probes/engine/bind/programs.h"

#include <algorithm>

namespace utracefs::probes {

std::shared_ptr<ProgramProbes> Programs::enter(const std::shared_ptr<Bindings>& bindings,
                                               const Program& program,
                                               const Bindings::Files& files) {
  auto entry = std::ranges::find_if(entries_, [&](const Entry& other) {
    return other.program->files() == files && other.program->program() == program;
  });
  if (entry == entries_.end()) {
    entry = entries_.insert(entries_.begin(),
                            {std::make_shared<ProgramProbes>(probes_, bindings, program, files)});
  }
  ++entry->targets;
  return entry->program;
}

void Programs::leave(const ProgramProbes& program) {
  const auto entry = std::ranges::find_if(
      entries_, [&](const Entry& other) { return other.program.get() == &program; });
  entries_.splice(entries_.begin(), entries_, entry);
  if (--entry->targets == 0) trim(kMaxUnused, kMaxUnusedProbes);
}

void Programs::trim(std::size_t most_programs, std::size_t most_probes) {
  std::size_t programs = 0;
  std::size_t probes = 0;
  entries_.remove_if([&](const Entry& entry) {
    if (entry.targets > 0) return false;
    const bool is_kept = programs++ < most_programs && probes <= most_probes;
    probes += entry.program->size();
    if (!is_kept) entry.program->clear();
    return !is_kept;
  });
}

}  // namespace utracefs::probes
