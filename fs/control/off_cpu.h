#pragma once

#include <memory>
#include <vector>

#include "fs/function/call_recorder.h"
#include "fs/model/model.h"
#include "fs/tree/request.h"
#include "probes/kernel/kernel_engine.h"

namespace utracefs::fs {

/// While it is on, turns the system calls and the switches inside a traced call into KernelCalls,
/// for the graph tracer and the profile. Belongs to the strand, and must outlive the engine.
class OffCpu {
 public:
  OffCpu(Model& model, CallRecorder& calls, probes::kernel::KernelEngine& engine);
  ~OffCpu();

  bool is_on() const { return is_on_; }
  Job<Result<void>> turn_on(Request& request);
  void turn_off();

 private:
  class Listener;

  Model& model_;
  CallRecorder& calls_;
  probes::kernel::KernelEngine& engine_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::vector<probes::ProbeId> probes_;
  bool is_on_ = false;
};

}  // namespace utracefs::fs
