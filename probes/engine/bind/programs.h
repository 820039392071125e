#pragma once

#include <list>

#include "probes/engine/bind/program_probes.h"

namespace utracefs::probes {

/// The ProgramProbes of all targets, one for each different program.
///
/// Programs are run again and again, so some are kept after their last target has gone.
class Programs {
 public:
  explicit Programs(const ProbeTable& probes) : probes_(probes) {}

  /// Follow it with leave().
  std::shared_ptr<ProgramProbes> enter(const std::shared_ptr<Bindings>& bindings,
                                       const Program& program, const Bindings::Files& files);
  void leave(const ProgramProbes& program);
  /// Drops those that no target has, and with them what only they held.
  void drop_unused() { trim(0, 0); }

 private:
  static constexpr std::size_t kMaxUnused = 64;
  /// The latest is kept whatever its size.
  static constexpr std::size_t kMaxUnusedProbes = 65536;

  struct Entry {
    std::shared_ptr<ProgramProbes> program;
    std::size_t targets = 0;
  };

  void trim(std::size_t most_programs, std::size_t most_probes);

  const ProbeTable& probes_;
  std::list<Entry> entries_;  ///< The one that was last left comes first.
};

}  // namespace utracefs::probes
