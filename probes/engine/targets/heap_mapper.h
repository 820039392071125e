#pragma once

#include <chrono>
#include <memory>

#include "probes/engine/process/process.h"
#include "probes/engine/process/shared_memory.h"
#include "probes/engine/targets/context.h"

namespace utracefs::probes {

/// Writes one target's agent::HeapMap, whenever its agent asks for a new one.
///
/// Until a map has an address, the agent asks the kernel for what is there. So a map may come late,
/// and at most a twentieth of the time goes on making them. It belongs to the strand.
class HeapMapper {
 public:
  HeapMapper(Context& context, std::shared_ptr<Process> process,
             std::shared_ptr<SharedMemory> shared);

  /// The agent may have asked.
  void attend();
  /// Why the target's last fetch from the heap could not have been a direct load.
  agent::HeapObstacle obstacle() const;

 private:
  Job<> serve();
  Job<bool> see_unhooked_calls_out();

  Context& context_;
  std::shared_ptr<Process> process_;
  std::shared_ptr<SharedMemory> shared_;
  std::uint32_t answered_ = 0;     ///< Of HeapReport::requests.
  std::uint32_t past_lapses_ = 0;  ///< Of Guard::lapses: no call from before these is under way.
  bool needs_pause_ = false;
  bool is_serving_ = false;
  Jobs jobs_;
};

/// The private, anonymous and writable memory, in order. Of too many ranges, the largest stay.
std::vector<Range<RemoteAddress>> heap_ranges(const std::vector<MapEntry>& map);

}  // namespace utracefs::probes
