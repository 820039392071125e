#pragma once

#include <cstdint>
#include <memory>

#include "fs/model/call_records.h"

namespace utracefs::fs {

/// Gets the entries of some functions, with their callers. Called under the DrainLock.
class EntryListener {
 public:
  virtual ~EntryListener() = default;

  /// `record` has only the common fields, and the stack if one was asked for.
  virtual void on_entry(const FunctionCall& call, const Record& record) = 0;
  virtual void on_dropped(std::uint32_t /*cpu*/, std::uint64_t /*count*/) {}
};

/// The `function` tracer in one instance.
class FunctionTracer final : public EntryListener {
 public:
  explicit FunctionTracer(std::shared_ptr<Instance> instance) : instance_(std::move(instance)) {}

  void on_entry(const FunctionCall& call, const Record& record) override {
    if (!instance_->function_pids().admits(record.tid())) return;
    store_call_record(*instance_, record.tid(), record.cpu, record.time, call);
    if (instance_->options().function_stack_trace && !record.stack.empty()) {
      instance_->write_stack(record);
    }
  }

  void on_dropped(std::uint32_t cpu, std::uint64_t count) override {
    instance_->count_dropped(cpu, count);
  }

 private:
  std::shared_ptr<Instance> instance_;
};

}  // namespace utracefs::fs
