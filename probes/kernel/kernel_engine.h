#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "probes/kernel/formats.h"
#include "probes/kernel/forwarding_engine.h"
#include "probes/kernel/record.h"

namespace utracefs::probes::kernel {

/// An Engine with the kernel as a second source of hits, on one timeline with the agent's.
///
/// A place that no target has, and the kernel does, is a kprobe. A place in a Go, static or musl
/// program is a uprobe. Both are torn down in the background, and synchronize() waits for that.
/// Nothing of it is left in the kernel once it is destroyed.
class KernelEngine : public ForwardingEngine {
 public:
  /// Says what is missing if this process cannot use the kernel's tracefs.
  static Result<std::unique_ptr<KernelEngine>> create(Loop& loop, HitConsumer& consumer);

  /// Whether a probe there would be a kprobe. Only study() can tell if the kernel will take it.
  virtual bool is_in_kernel(const Location& location) = 0;

  virtual Result<std::vector<EventName>> static_events() = 0;
  virtual Formats& formats() = 0;
  /// Adds a disabled probe, by which `listener` gets a static event's records. The listener must
  /// last until the probe is reclaimed.
  virtual ProbeId register_listener(EventName event, RecordListener& listener) = 0;
  /// For a RecordListener: the thread, of which the HitConsumer has then heard.
  virtual const Task& introduce(pid_t tid) = 0;

  /// Has symbols() find these names, one at each address from kFirstLabelAddress. Call it first.
  virtual void set_labels(std::vector<std::string> names) = 0;

  /// Makes a process a target of uprobes, with the program that it runs or, given a `path`, is
  /// about to. Its enabled probes are armed before `done`. Fails with EMEDIUMTYPE if the agent can
  /// have it.
  virtual void add_target(pid_t pid, const std::string& path,
                          std::function<void(Result<void>)> done) = 0;
  virtual Result<void> remove_target(pid_t pid) = 0;
  virtual std::vector<TargetStatus> uprobe_targets() = 0;
};

}  // namespace utracefs::probes::kernel
