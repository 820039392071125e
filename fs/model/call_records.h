#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "fs/model/builtin.h"
#include "fs/model/instance.h"

/// The records of the function tracers. Each struct is what follows the common fields.
namespace utracefs::fs {

struct FunctionCall {
  static constexpr Builtin kEvent = Builtin::kFunction;
  static constexpr std::size_t kSize = 16;

  std::uint64_t function = 0;
  std::uint64_t caller = 0;
};

struct GraphEntry {
  static constexpr Builtin kEvent = Builtin::kGraphEntry;
  static constexpr std::size_t kSize = 12;

  std::uint64_t function = 0;
  std::int32_t depth = 0;
};

struct GraphExit {
  static constexpr Builtin kEvent = Builtin::kGraphExit;
  static constexpr std::size_t kSize = 32;

  std::uint64_t duration() const { return return_time - call_time; }

  std::uint64_t function = 0;
  std::int32_t depth = 0;
  std::uint32_t overrun = 0;
  std::uint64_t call_time = 0;  ///< Nanoseconds of CLOCK_MONOTONIC, whatever `trace_clock` says.
  std::uint64_t return_time = 0;
};

template <typename Fields>
inline constexpr std::size_t kCallRecordSize = EventFormat::kCommonSize + Fields::kSize;

template <typename Fields>
bool is_call_record(const Record& record) {
  return record.event_id() == static_cast<std::uint16_t>(Fields::kEvent);
}

template <typename Fields>
Fields load_call_record(const Record& record) {
  Fields fields;
  std::memcpy(static_cast<void*>(&fields), &record.bytes[EventFormat::kCommonSize], Fields::kSize);
  return fields;
}

/// Does nothing while tracing is off. Under the DrainLock.
template <typename Fields>
void store_call_record(Instance& instance, pid_t tid, std::uint32_t cpu, std::uint64_t time,
                       const Fields& fields) {
  std::uint8_t* const record = instance.reserve(cpu, time, kCallRecordSize<Fields>);
  if (record == nullptr) return;
  store_common_fields(record, static_cast<std::uint16_t>(Fields::kEvent), tid);
  std::memcpy(record + EventFormat::kCommonSize, &fields, Fields::kSize);
}

void add_call_events(Registry& registry);

/// A marker that says that `count` hits of the thread were lost.
std::vector<std::uint8_t> loss_record(pid_t tid, std::uint64_t count);
/// That count, if the record is such a marker. A user cannot write one.
std::optional<std::uint64_t> lost_in(const Record& record);

}  // namespace utracefs::fs
