#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "probes/kernel/probe_text.h"
#include "probes/kernel/record.h"
#include "probes/kernel/tracefs.h"

namespace utracefs::probes::kernel {

/// Nanoseconds of CLOCK_MONOTONIC.
inline std::uint64_t now() {
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
}

/// Where a probe's hits go from one enable to the next disable. The kernel's event may fire before
/// and after that, and those hits are dropped by their time.
struct Outlet {
  void* cookie = nullptr;
  RecordListener* listener = nullptr;  ///< For a static event, in place of the cookie.
  DataShape shape;
  std::uint64_t from = now();
  std::atomic<std::uint64_t> until = UINT64_MAX;

  bool takes(std::uint64_t time) const { return from <= time && time < until; }
};

/// One instruction of a uprobe event. Its records start with its index.
struct UprobeSite {
  std::shared_ptr<const Outlet> outlet;
  GlobalAddress address;        ///< What its hits report: for a return, the function.
  std::uint64_t offset = 0;     ///< Of the instruction, from there.
  Range<GlobalAddress> binary;  ///< Where its file is in the SymbolMap.
};

/// An event in the kernel.
struct Event {
  enum class Kind : std::uint8_t { kStatic, kKprobe, kUprobe };
  /// How the address that a call returns to gets into a record, if it does.
  enum class Return : std::uint8_t { kNone, kByKernel, kAsArgument };

  // These do not change once the Keeper has it.
  Kind kind = Kind::kStatic;
  Return returns = Return::kNone;
  EventName name;
  std::vector<std::string> commands;  ///< Those that define it.
  std::vector<UprobeSite> sites;
  std::optional<std::uint32_t> other_thread;  ///< See Format::other_thread.
  bool is_switch = false;

  // The strand writes these, and the Keeper follows them in its own time.
  std::atomic<std::uint32_t> users = 0;  ///< With none, it is to be disabled.
  std::atomic<bool> is_retired = false;  ///< It is to be removed.

  /// The drain's. A uprobe event has them in its sites.
  std::vector<std::shared_ptr<const Outlet>> outlets;
};

}  // namespace utracefs::probes::kernel
