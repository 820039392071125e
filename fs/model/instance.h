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
#include "fs/model/builtin.h"
#include "fs/model/error_log.h"
#include "fs/model/event_file.h"
#include "fs/model/options.h"
#include "fs/model/pid_filter.h"
#include "fs/model/switch.h"
#include "fs/model/task_table.h"
#include "fs/model/trace_clock.h"
#include "fs/text/cpu_mask.h"
#include "fs/text/symbol_printer.h"
#include "probes/base/result.h"
#include "probes/symbol_map.h"

namespace utracefs::fs {

class Model;

/// A trace buffer with its own enables, filters and options: the top directory or an instance.
class Instance : public std::enable_shared_from_this<Instance> {
 public:
  Instance(Model& model, std::string name);

  /// Empty for the top directory.
  const std::string& name() const { return name_; }
  /// What all instances share; see Model.
  Registry& registry() const;
  const probes::SymbolMap& symbols() const;
  TaskTable& tasks() const;

  // For the strand, with no lock.

  bool is_removed() const { return is_removed_; }
  ErrorLog& error_log() { return error_log_; }
  /// The event's state here, made on first use.
  EventFile& file(Event& event);
  EventFile& file(Builtin event);
  /// Null if file() was never called for it, and so it has no filter or hook and is disabled.
  EventFile* find_file(const Event& event) const;

  /// If has_tracing_triggers(), call tracing().catch_up() first.
  bool tracing_on() const { return tracing_.shown(); }
  bool has_tracing_triggers() const { return tracing_triggers_ != 0; }
  /// Whether a record made now on that CPU would be offered to the buffer; as tracing_on().
  bool would_record(std::uint32_t cpu) const {
    return tracing_on() && pauses_asked_ == 0 && cpus[cpu] != 0;
  }
  TracerKind tracer() const { return tracer_; }
  /// The functions that its filter has chosen by another name than their best known one.
  SymbolPrinter::Aliases& function_aliases() { return function_aliases_; }
  /// Changes whenever copies of its records become stale.
  std::uint64_t generation() const { return generation_; }

  // For the strand too. They return at once, and take effect in hit order.

  void set_tracing_on(bool on);
  /// Says how the records are to be printed, and empties the buffer.
  void set_tracer(TracerKind kind);
  /// Counted. Nothing is recorded meanwhile.
  void pause();
  void resume();
  /// Shrinks the buffers to the least size.
  void free_buffers();
  /// Records a write to `trace_marker` or `trace_marker_raw`.
  void mark(Marker marker);
  /// How many markers the drain has yet to take.
  std::size_t waiting_markers() const { return marker_tickets_.use_count() - 1; }

  // The strand changes these under the DrainLock, and reads them with or without.

  const Options& options() const { return options_; }
  void set_option(bool Options::* option, bool value);
  bool records_stacks() const { return options_.stack_trace || options_.user_stack_trace; }
  /// As writing `name` to `trace_clock`, which empties the buffer.
  Result<void> set_clock(std::string_view name);
  const TraceClock& clock() const { return clock_; }
  bool clock_in_nanoseconds() const { return clock_.in_nanoseconds(); }

  // Under the DrainLock.

  Switch& tracing() { return tracing_; }
  PidFilter& pids() { return pids_; }
  /// The same for the function tracers.
  PidFilter& function_pids() { return function_pids_; }
  /// Whether a record from that CPU is offered to the buffer.
  bool is_recording(std::uint32_t cpu) const {
    return tracing_.actual() && pauses_ == 0 && cpus[cpu] != 0;
  }
  /// A Record::time as the instance's clock tells it.
  std::uint64_t timestamp(std::uint64_t time) const { return clock_.stamp(time); }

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
  /// That many records were lost on their way, unless tracing is off.
  void count_dropped(std::uint32_t cpu, std::uint64_t count) {
    if (is_recording(cpu)) buffer_[cpu].count_dropped(count);
  }

  TraceBuffer& buffer() { return buffer_; }
  /// Call it before reading records. The buffers may still hold some of an event that was removed.
  void drop_stale_records();
  /// Fails with ENOMEM if the buffers of all instances would pass their limit.
  Result<void> resize(CpuChoice cpu, std::size_t kilobytes);
  void set_page_size(std::size_t page_size);
  /// The room for records on all CPUs, with the snapshot's.
  std::size_t reserved_kilobytes() const;

  /// Null unless it is allocated.
  TraceBuffer* snapshot() { return snapshot_ ? &*snapshot_ : nullptr; }
  Result<void> allocate_snapshot();
  void free_snapshot() { snapshot_.reset(); }
  /// Swaps the buffer with the snapshot, if that is allocated.
  void take_snapshot(CpuChoice cpu = {});

  /// Takes away the triggers of all its events.
  void drop_hooks();

  /// What each group's `filter` file shows. An entry goes when its group does. On the strand.
  std::map<std::string, std::string, std::less<>> group_filters;
  /// `tracing_cpumask`: 1 for each CPU whose records are kept. Set it under the DrainLock.
  CpuMask cpus;
  /// The CPUs whose `trace_pipe` is open. On the strand.
  std::vector<CpuChoice> open_pipes;

 private:
  friend class EventFile;
  friend class Model;

  template <typename Visit>
  void for_each_file(Visit visit);
  template <typename Action>
  void in_hit_order(Action action);
  bool is_kept_by_hook();
  void dismantle();
  void forget_records_in_hit_order();
  void clear_buffers();

  CpuBuffer::WhenFull when_full() const {
    return options_.overwrite ? CpuBuffer::WhenFull::kOverwrite : CpuBuffer::WhenFull::kDrop;
  }
  void store(const Record& record, std::span<const std::uint8_t> bytes);
  void store_stack(const Record& record, Builtin kind);

  Model& model_;
  std::string name_;

  // The strand's.
  ErrorLog error_log_;
  bool is_removed_ = false;
  TracerKind tracer_ = TracerKind::kNop;
  SymbolPrinter::Aliases function_aliases_;
  std::uint32_t tracing_triggers_ = 0;
  std::uint32_t pauses_asked_ = 0;
  std::uint64_t generation_ = 0;
  std::uint64_t clearings_asked_ = 0;
  std::shared_ptr<char> marker_tickets_ = std::make_shared<char>();

  // Shared with the drain.
  Switch tracing_{true};
  std::uint32_t pauses_ = 0;
  std::uint64_t clearings_ = 0;
  Options options_;
  PidFilter pids_;
  PidFilter function_pids_;
  mutable TraceClock clock_;
  TraceBuffer buffer_;
  std::optional<TraceBuffer> snapshot_;
  std::vector<std::uint8_t> stack_record_;
};

}  // namespace utracefs::fs
