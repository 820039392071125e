#pragma once

#include <cstdint>
#include <vector>

#include "fs/function/call_recorder.h"
#include "fs/model/model.h"
#include "fs/probe/probe_event.h"
#include "probes/hit.h"

namespace utracefs::fs {

/// Makes records of the engine's hits and passes them to the instances. Runs on the drain.
class Recorder final : public probes::HitConsumer {
 public:
  explicit Recorder(Model& model) : model_(model) {}

  void on_hits(std::span<const probes::Hit> hits) override;
  void on_task(const probes::Task& task) override;
  void on_dropped(void* cookie, std::uint32_t cpu, std::uint64_t count) override;
  void on_gap(const probes::Task& task, std::uint64_t count) override;

  /// Gets the hits of the function tracers.
  CallRecorder& calls() { return calls_; }

 private:
  [[gnu::always_inline]] inline void submit(const probes::Hit& hit, const ProbeEvent& event);

  Model& model_;
  CallRecorder calls_;
  RecordBytes bytes_{};
  std::vector<std::uint64_t> stack_;
};

}  // namespace utracefs::fs
