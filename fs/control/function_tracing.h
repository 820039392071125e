#pragma once

#include <map>
#include <memory>

#include "fs/control/function_catalog.h"
#include "fs/control/overhead_keeper.h"
#include "fs/control/profiler.h"
#include "fs/control/tap_set.h"
#include "fs/function/function_commands.h"
#include "fs/function/function_set.h"
#include "fs/function/graph_tracer.h"
#include "fs/tree/node.h"

namespace utracefs::fs {

/// What the function tracers' files say, and the probes that follow from it. Belongs to the strand.
///
/// Stopping takes effect at once. Whatever may need a function armed is followed by apply().
class FunctionTracing {
 public:
  /// One instance's part.
  struct Choice {
    std::shared_ptr<Instance> instance;
    FunctionSet filter;
    FunctionSet notrace;
    std::shared_ptr<FunctionCommands> commands;
    /// At most one of these, as Instance::tracer says.
    std::shared_ptr<FunctionTracer> function_tracer;
    std::shared_ptr<GraphTracer> graph_tracer;
  };

  FunctionTracing(Loop& loop, Model& model, probes::Engine& engine, CallRecorder& recorder);
  ~FunctionTracing();
  FunctionTracing(const FunctionTracing&) = delete;
  FunctionTracing& operator=(const FunctionTracing&) = delete;

  Choice& of(Instance& instance);
  /// An instance may have been removed. The DrainLock may be held.
  void on_removal();

  /// Brings modules() up to date with the targets.
  Job<Result<void>> refresh(Request& request);
  const FunctionModules& modules() const { return catalog_.modules(); }

  /// Ends when the chosen functions are armed in every target.
  Job<Result<void>> apply(Request& request);
  /// The same without waiting.
  void apply_soon();
  /// Lets go of the functions that are no longer chosen. It never waits.
  void retract();

  /// Empties the instance's buffer, unless it has that tracer already.
  Job<Result<void>> set_tracer(Request& request, Instance& instance, TracerKind kind);
  Job<Result<void>> set_profiling(Request& request, bool on);
  Profiler& profiler() { return profiler_; }
  /// An option or a list of threads has changed. The DrainLock may be held.
  void review_profile();

  const TapSet& taps() const { return taps_; }
  const OverheadKeeper& overhead() const { return overhead_; }
  /// 0 means no budget.
  void set_overhead(double percent);

  /// Has the daemon add up a profile from hits, where the targets could have done it.
  bool needs_records = false;
  FunctionSet graph_functions;
  FunctionSet graph_notrace;
  const std::shared_ptr<GraphLimits> limits = std::make_shared<GraphLimits>();

 private:
  bool is_tracing() const;
  bool is_active() const;
  void begin_session();
  void await_binaries();
  /// Queues an update(). The latch is set when it is done.
  Latch start_update();
  Job<> update(Latch previous, Latch done);
  Job<> retract_soon();
  Job<> read_binaries(Latch done);
  Job<> call_when_set(Latch latch, probes::Engine::Done done);
  /// Sweeps up after threads and keeps the budget, for as long as there is a tracer or a budget.
  Job<> watch();
  void start_watching();

  TapSet::Plan make_plan();
  void plan_instance(const Choice& choice, const FunctionModule& module, TapSet::Plan& plan) const;

  Model& model_;
  probes::Engine& engine_;
  CallRecorder& recorder_;
  Jobs jobs_;
  FunctionCatalog catalog_{jobs_, engine_};
  TapSet taps_{jobs_, model_, engine_, recorder_};
  OverheadKeeper overhead_{engine_, model_};
  Profiler profiler_{jobs_, model_, engine_, recorder_};
  std::map<const Instance*, Choice> choices_;
  bool is_watching_ = false;
  Latch last_update_;
};

}  // namespace utracefs::fs
