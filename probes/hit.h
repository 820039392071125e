#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>

#include "probes/base/address.h"

namespace utracefs::probes {

/// A traced thread. Ids are those of the engine's pid namespace.
struct Task {
  pid_t tid = 0;
  pid_t pid = 0;
  /// The thread that forked this process; for a further thread, the process's first. Else 0.
  pid_t creator = 0;
  std::string name;  ///< At most 15 bytes, of the target's choosing.
};

/// The modules of one target.
class AddressSpace {
 public:
  /// Where `address` is in the SymbolMap. One that is in no module keeps its value.
  virtual GlobalAddress to_global(RemoteAddress address) const = 0;

 protected:
  ~AddressSpace() = default;
};

/// One firing of a probe. All that it points to lasts until HitConsumer::on_hits returns.
struct Hit {
  void* cookie;
  const Task* task;
  const AddressSpace* space;
  std::uint64_t time;  ///< Nanoseconds of CLOCK_MONOTONIC.
  std::uint32_t cpu;   ///< Less than cpu_count().

  RemoteAddress address;  ///< Of the probed instruction; for a return probe, of the function.
  GlobalAddress global_address;
  RemoteAddress return_address;  ///< Return probes only.

  /// The arguments in order, packed without alignment, and then the text of their strings.
  ///
  /// A string is 32 bits: (length with its NUL) << 16 | its offset in `data`. A length of 0 is a
  /// fault. Sizes, offsets and NULs have been checked.
  std::span<const std::uint8_t> data;
  /// The call stack, innermost first, if Engine::set_stack_capture asked for it.
  std::span<const GlobalAddress> stack;

  /// At a function's entry: whether its return probes will see this call return.
  bool is_followed = false;
  /// At a function's entry that has return probes: whether a followed call has jumped to it.
  bool is_tail_call = false;
};

/// Receives hits in time order, on the engine's drain thread or in a caller of Engine::flush.
///
/// Calls never overlap, are made inside an rcu::ReadSection, and must not call the Engine.
class HitConsumer {
 public:
  virtual ~HitConsumer() = default;

  virtual void on_hits(std::span<const Hit> hits) = 0;
  /// A thread was seen for the first time or has a new name. It precedes the thread's hits.
  virtual void on_task(const Task& /*task*/) {}
  /// `count` hits of a probe found their thread's ring full, most recently on `cpu`.
  virtual void on_dropped(void* /*cookie*/, std::uint32_t /*cpu*/, std::uint64_t /*count*/) {}
  /// `count` of those were the thread's. They came after its earlier hits, and before its next.
  virtual void on_gap(const Task& /*task*/, std::uint64_t /*count*/) {}
};

/// The number of CPUs that the machine can have.
std::uint32_t cpu_count();

}  // namespace utracefs::probes
