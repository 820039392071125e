#pragma once

#include "probes/engine.h"

namespace utracefs::probes::kernel {

/// Passes on to the agent's engine all that the kernel has no part in. A new member of Engine needs
/// a line here, or in kernel_engine.cpp.
class ForwardingEngine : public Engine {
 public:
  const std::string& address() const override { return agents().address(); }
  const Settings& settings() const override { return agents().settings(); }
  void on_new_binary(OnNewBinary listener) override { agents().on_new_binary(std::move(listener)); }
  bool is_mid_function(const Location& location) override {
    return agents().is_mid_function(location);
  }
  std::vector<BinaryStatus> binaries() override { return agents().binaries(); }
  CallSums* call_sums() override { return agents().call_sums(); }
  void count_copies(Done done) override { agents().count_copies(std::move(done)); }

 protected:
  virtual Engine& agents() const = 0;
};

/// The same for the engine's consumer.
class ForwardingConsumer : public HitConsumer {
 public:
  explicit ForwardingConsumer(HitConsumer& next) : next_(next) {}

  void on_hits(std::span<const Hit> hits) override { next_.on_hits(hits); }
  void on_task(const Task& task) override { next_.on_task(task); }
  void on_dropped(void* cookie, std::uint32_t cpu, std::uint64_t count) override {
    next_.on_dropped(cookie, cpu, count);
  }
  void on_gap(const Task& task, std::uint64_t count) override { next_.on_gap(task, count); }

 private:
  HitConsumer& next_;
};

}  // namespace utracefs::probes::kernel
