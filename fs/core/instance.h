#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "fs/core/error_log.h"
#include "fs/event/event_file.h"
#include "probes/base/result.h"

namespace utracefs::fs {

class Tracer;

/// A trace buffer with its own enables, filters and options: the top directory or an instance.
///
/// Use it under the Tracer's lock, unless a member says otherwise.
class Instance {
 public:
  Instance(Tracer& tracer, std::string name);
  ~Instance();

  Tracer& tracer() const { return tracer_; }
  /// Empty for the top directory.
  const std::string& name() const { return name_; }
  /// On the strand; needs no lock.
  ErrorLog& error_log() { return error_log_; }

  /// The event's state here, made on first use. On the strand, with or without the lock.
  EventFile& file(Event& event);
  /// Null if file() was never called for it, and so it has no filter or hook and is disabled.
  EventFile* find_file(const Event& event) const;

  bool tracing_on() const { return tracing_on_; }
  void set_tracing_on(bool on) { tracing_on_ = on; }

  /// Stores the record, and its stack if an option asks for that, unless tracing is off.
  void write(const Record& record);
  /// Stores Record::stack as a record of its own, unless tracing is off.
  void write_stack(const Record& record);

  Result<void> allocate_snapshot();
  /// Swaps the buffer with the snapshot, if that is allocated.
  void take_snapshot();

  /// A Record::time as the instance's clock tells it.
  std::uint64_t timestamp(std::uint64_t time) const;
  /// As writing `name` to `trace_clock`, which empties the buffer.
  Result<void> set_clock(std::string_view name);
  std::string_view clock_name() const;

  /// What each group's `filter` file shows. An entry goes when its group does. On the strand.
  std::map<std::string, std::string, std::less<>> group_filters;

 private:
  Tracer& tracer_;
  std::string name_;
  ErrorLog error_log_;
  bool tracing_on_ = true;
};

}  // namespace utracefs::fs
