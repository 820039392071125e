#pragma once

#include <vector>

#include "probes/engine/process/process.h"
#include "probes/engine/process/shared_memory.h"

namespace utracefs::probes {

/// The threads of one target that were inside a handler at one moment. Once they have left, the
/// target has passed a grace period.
class Readers {
 public:
  /// Make it after barrier_in_targets(), so that any other thread will see what was unlinked.
  Readers(std::shared_ptr<const SharedMemory> shared, std::shared_ptr<const Process> process);

  bool is_empty() const { return readers_.empty(); }
  /// Whether each has left its handler or died.
  bool have_left();

 private:
  struct Reader {
    std::uint32_t slot;
    std::uint64_t sequence;
  };

  std::shared_ptr<const SharedMemory> shared_;
  std::shared_ptr<const Process> process_;
  ThreadIds ids_;
  std::vector<Reader> readers_;
};

}  // namespace utracefs::probes
