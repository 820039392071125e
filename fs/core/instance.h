#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fs/buffer/trace_buffer.h"
#include "fs/core/error_log.h"
#include "fs/core/options.h"
#include "fs/core/pid_filter.h"
#include "fs/core/trace_clock.h"
#include "fs/event/builtin.h"
#include "fs/event/event_file.h"
#include "fs/text/cpu_mask.h"
#include "probes/base/result.h"

namespace utracefs::fs {

class Tracer;

/// A trace buffer with its own enables, filters and options: the top directory or an instance.
///
/// Use it under the Tracer's lock, unless a member says otherwise.
class Instance : public std::enable_shared_from_this<Instance> {
 public:
  Instance(Tracer& tracer, std::string name);

  Tracer& tracer() const { return tracer_; }
  /// Empty for the top directory.
  const std::string& name() const { return name_; }
  /// On the strand; needs no lock.
  ErrorLog& error_log() { return error_log_; }

  /// The event's state here, made on first use. On the strand, with or without the lock.
  EventFile& file(Event& event);
  EventFile& file(Builtin event);
  /// Null if file() was never called for it, and so it has no filter or hook and is disabled.
  EventFile* find_file(const Event& event) const;
  /// Destroys the hooks of its files, and then the files.
  void drop_hooks();
  void drop_files();

  bool tracing_on() const { return tracing_on_; }
  void set_tracing_on(bool on) { tracing_on_ = on; }
  /// Whether a record from that CPU would be offered to the buffer.
  bool is_recording(std::uint32_t cpu) const {
    return tracing_on_ && pauses == 0 && cpus[cpu] != 0;
  }

  const Options& options() const { return options_; }
  /// Follow it with Tracer::apply.
  void set_option(bool Options::* option, bool value);
  bool records_stacks() const { return options_.stack_trace || options_.user_stack_trace; }
  PidFilter& pids() { return pids_; }

  /// Stores the record, and its stack if an option asks for that, unless tracing is off.
  void write(const Record& record);
  /// Room for a record that has no stack, to be written in place. Null if it is not to be stored.
  [[gnu::always_inline]] std::uint8_t* reserve(std::uint32_t cpu, std::uint64_t time,
                                               std::size_t size) {
    return is_recording(cpu) ? buffer_[cpu].reserve(clock_.stamp(time), size, when_full())
                             : nullptr;
  }
  /// Stores Record::stack as a record of its own, unless tracing is off.
  void write_stack(const Record& record);

  TraceBuffer& buffer() { return buffer_; }
  /// Fails with ENOMEM if the buffers of all instances would pass their limit.
  Result<void> resize(CpuChoice cpu, std::size_t kilobytes);
  void set_page_size(std::size_t page_size);
  /// The room for records on all CPUs, with the snapshot's.
  std::size_t reserved_kilobytes() const;
  /// Empties the buffer and the snapshot, and makes copies of them stale.
  void forget_records();
  /// Changes with each forget_records().
  std::uint64_t generation() const { return generation_; }

  /// Null unless it is allocated.
  TraceBuffer* snapshot() { return snapshot_ ? &*snapshot_ : nullptr; }
  Result<void> allocate_snapshot();
  void free_snapshot() { snapshot_.reset(); }
  /// Swaps the buffer with the snapshot, if that is allocated.
  void take_snapshot(CpuChoice cpu = {});

  /// A Record::time as the instance's clock tells it.
  std::uint64_t timestamp(std::uint64_t time) const { return clock_.stamp(time); }
  /// As writing `name` to `trace_clock`, which empties the buffer.
  Result<void> set_clock(std::string_view name);
  const TraceClock& clock() const { return clock_; }
  bool clock_in_nanoseconds() const { return clock_.in_nanoseconds(); }

  /// What each group's `filter` file shows. An entry goes when its group does. On the strand.
  std::map<std::string, std::string, std::less<>> group_filters;
  /// `tracing_cpumask`: 1 for each CPU whose records are kept.
  CpuMask cpus;
  /// How many readers of `trace` keep the buffer still, under `pause-on-trace`.
  std::uint32_t pauses = 0;
  /// The CPUs whose `trace_pipe` is open. On the strand.
  std::vector<CpuChoice> open_pipes;

 private:
  template <typename Visit>
  void for_each_file(Visit visit);
  CpuBuffer::WhenFull when_full() const {
    return options_.overwrite ? CpuBuffer::WhenFull::kOverwrite : CpuBuffer::WhenFull::kDrop;
  }
  void store(const Record& record, std::span<const std::uint8_t> bytes);
  void store_stack(const Record& record, Builtin kind);

  Tracer& tracer_;
  std::string name_;
  ErrorLog error_log_;
  bool tracing_on_ = true;
  Options options_;
  PidFilter pids_;
  mutable TraceClock clock_;
  TraceBuffer buffer_;
  std::optional<TraceBuffer> snapshot_;
  std::uint64_t generation_ = 0;
  std::vector<std::uint8_t> stack_record_;
};

}  // namespace utracefs::fs
