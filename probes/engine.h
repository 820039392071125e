#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "probes/base/loop.h"
#include "probes/base/result.h"
#include "probes/hit.h"
#include "probes/probe.h"
#include "probes/status.h"
#include "probes/symbol_map.h"

namespace utracefs::probes {

struct Sieve;

class CallSums;

struct Settings {
  /// Whether a target may be stopped briefly, for a patch that cannot be made while it runs.
  bool allow_pause = true;
  /// Whether handlers may make system calls in a target that has a seccomp filter.
  bool trust_seccomp = false;
  /// Whether a target's new children become targets. If not, each is let go with its code restored.
  bool follow_children = true;
  /// Whether a hit that finds its ring full waits for the drain. If not, it is counted as lost.
  bool wait_when_full = false;
};

/// Places probes in other processes and delivers their hits.
///
/// Call it on the loop's strand only. Callbacks run there too, possibly before the call that took
/// them returns. No call waits for a target to run, and no target can crash or stall the engine.
class Engine {
 public:
  using Done = std::function<void()>;
  /// Gets one result for each probe of the request, in order.
  using Enabled = std::function<void(std::vector<Result<void>>)>;
  /// Gets what no caller is waiting to hear, such as a refusal in a target that started later.
  /// The message is printable.
  using Notice = std::function<void(const std::string& message)>;
  using OnNewBinary = std::function<void(const NewBinary& binary, Done done)>;

  /// Starts the drain thread and listens for agents. `consumer` must outlive the engine.
  static Result<std::unique_ptr<Engine>> create(Loop& loop, HitConsumer& consumer);
  /// Restores every target's code. Callbacks that are still pending are dropped.
  virtual ~Engine() = default;

  /// What a process needs in order to join; see client.h. It holds a secret.
  virtual const std::string& address() const = 0;
  virtual const Settings& settings() const = 0;
  virtual void configure(const Settings& settings) = 0;
  virtual void on_notice(Notice notice) = 0;
  /// From now on, `listener` hears once of each binary that a target loads or is attached with.
  /// The target waits for `done`, so probes that are enabled before that miss nothing. Null ends
  /// it.
  virtual void on_new_binary(OnNewBinary listener) = 0;

  /// Whether register_probe can check `location` without first analysing a file.
  virtual bool prepared(const Location& location) = 0;
  /// Does that analysis on a worker thread.
  virtual void prepare(const Location& location, Done done) = 0;

  /// Reads, on a worker thread, what a probe in the terms of the source needs of the present
  /// targets' debug information, and returns it ready to register, with its types. Without this,
  /// mistakes show only when it is enabled. For a symbol that is unknown, it first looks again for
  /// debug files. The worker often calls `keep_going` with what it is doing; false gives EINTR.
  /// An error of register_probe's about such an argument has its `origin` + 1 as the column.
  virtual void study(ProbeSpec spec, std::function<bool(const std::string&)> keep_going,
                     std::function<void(Result<ProbeSpec>)> done) = 0;

  /// Checks the probe against the current targets and adds it, disabled. Errors carry a Cause.
  virtual Result<ProbeId> register_probe(ProbeSpec spec) = 0;
  /// Whether `location` is known to be inside a function, past its first instruction.
  virtual bool is_mid_function(const Location& location) = 0;

  /// When `done` is called, each probe is armed in every target, or has failed and is disabled.
  virtual void enable(std::span<const ProbeId> probes, Enabled done) = 0;
  /// Flips a flag. Hits from before it may still be waiting for a flush().
  virtual void disable(ProbeId probe) = 0;
  /// Whether the probe's hits carry a call stack.
  virtual void set_stack_capture(ProbeId probe, bool capture) = 0;
  /// Has the targets filter and count the probe's later hits; see sieve.h. Null ends that. It never
  /// waits, and where the sieve cannot be used, all hits are delivered.
  virtual void set_sieve(ProbeId /*probe*/, const std::shared_ptr<const Sieve>& /*sieve*/) {}

  /// Disables the probes, forgets their ids and returns. Any number of calls in a burst share a
  /// grace period. `reclaimed` is called once no hit can carry their cookies any more.
  virtual void unregister_batch(std::span<const ProbeId> probes, Done reclaimed) = 0;
  void unregister_async(ProbeId probe, Done reclaimed) {
    unregister_batch({&probe, 1}, std::move(reclaimed));
  }
  /// Also waits, by running the loop, until the code is restored and the probe is freed. Not for
  /// use inside one of the loop's tasks; there, follow unregister_async with synchronize.
  virtual void unregister_sync(ProbeId probe) = 0;

  /// Starts all deferred work now, waits for a grace period, and calls `done` when the code of
  /// disabled probes is restored and unregistered ones are freed.
  virtual void synchronize(Done done) = 0;
  /// Calls `done` once every handler that is running has ended, and its hits have been delivered.
  /// It need restore no code.
  virtual void await_handlers(Done done) { synchronize(std::move(done)); }

  /// Delivers every hit made so far to the consumer, on this thread. Cheap when there is none.
  virtual void flush() = 0;
  /// Returns at once. `action` is called as the consumer is, after the hits made so far have been
  /// delivered and before any later one. Actions run in order, and none is dropped.
  virtual void in_hit_order(std::function<void()> action) = 0;
  /// Calls `done` once the hits made so far have been delivered. It holds up nothing meanwhile.
  virtual void flush_async(Done done) = 0;

  /// Hits that ran no handler or found no room. Call flush() first for the latest.
  virtual std::uint64_t misses(ProbeId probe) = 0;
  /// The functions that match a shell pattern, one for each address, in address order. `module`
  /// is as in SymbolLocation, but must be loaded; if empty, all modules are searched.
  virtual Result<std::vector<FunctionMatch>> match_functions(const std::string& module,
                                                             const std::string& pattern) = 0;
  /// The same, with the search made on another thread.
  virtual void match_functions_async(const std::string& module, const std::string& pattern,
                                     std::function<void(Result<std::vector<FunctionMatch>>)> done) {
    std::exchange(done, nullptr)(match_functions(module, pattern));
  }
  /// Null if targets cannot add up their own calls; see call_sums.h.
  virtual CallSums* call_sums() { return nullptr; }
  virtual const SymbolMap& symbols() = 0;
  virtual std::vector<BinaryStatus> binaries() = 0;
  virtual std::vector<TargetStatus> targets() = 0;
  /// Has sites() say which probes on a bare symbol miss the copies of their function.
  virtual void count_copies(Done done) = 0;
  virtual std::vector<SiteStatus> sites() = 0;
  /// The same in parts, between which other work runs. It ends early if `take` returns false.
  virtual void sites_async(std::function<bool(std::span<const SiteStatus>)> take, Done done) {
    std::exchange(take, nullptr)(sites());
    std::exchange(done, nullptr)();
  }
  virtual Stats stats() = 0;
};

}  // namespace utracefs::probes
