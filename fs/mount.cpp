#include "fs/mount.h"

#include <utility>

#include "fs/control/kernel_events.h"
#include "fs/control/recorder.h"
#include "fs/files/catalog.h"
#include "fs/files/directories.h"
#include "fs/files/kernel_files.h"
#include "fs/fuse/session.h"
#include "probes/base/rcu.h"

namespace utracefs::fs {
namespace {

/// The model, and the engine that feeds it.
class Core final : private HitSource {
 public:
  Core() = default;
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() {
    engine_.reset();
    rcu::barrier();
  }

  Result<void> start(Loop& loop, const MountOptions& options) {
    if (options.kernel) {
      auto engine = probes::kernel::KernelEngine::create(loop, recorder_);
      UTRACEFS_TRY(engine);
      kernel_ = engine->get();
      engine_ = *std::move(engine);
      off_cpu_.emplace(model_, calls(), *kernel_);
      UTRACEFS_TRY(add_kernel_events(model_, *kernel_));
    } else {
      auto engine = probes::Engine::create(loop, recorder_);
      UTRACEFS_TRY(engine);
      engine_ = *std::move(engine);
    }
    symbols_ = &engine_->symbols();
    engine_->on_notice(
        [this](const std::string& message) { model_.top().error_log().add(message); });
    return {};
  }

  HistCatalog& histograms() { return histograms_; }
  Model& model() { return model_; }
  CallRecorder& calls() { return recorder_.calls(); }
  probes::Engine& engine() { return *engine_; }
  /// The same engine, or null without `--kernel`.
  probes::kernel::KernelEngine* kernel() { return kernel_; }
  /// Only with `--kernel`.
  OffCpu& off_cpu() { return *off_cpu_; }

 private:
  void in_hit_order(std::function<void()> action) override {
    engine_->in_hit_order(std::move(action));
  }
  const probes::SymbolMap& symbols() const override { return *symbols_; }

  HistCatalog histograms_;
  Model model_{*this, probes::cpu_count()};
  Recorder recorder_{model_};
  std::optional<OffCpu> off_cpu_;
  std::unique_ptr<probes::Engine> engine_;
  probes::kernel::KernelEngine* kernel_ = nullptr;
  const probes::SymbolMap* symbols_ = nullptr;
};

/// Makes each part, and hands it those that it uses.
class TracefsMount final : public Mount {
 public:
  TracefsMount(Loop& loop, std::unique_ptr<Core> core)
      : core_(std::move(core)),
        arming_(core_->model(), core_->engine()),
        drain_(loop, core_->model(), core_->engine()),
        definer_(core_->model().registry(), core_->engine(), core_->kernel()),
        tracing_(loop, core_->model(), core_->engine(), core_->calls()) {
    add_files();
  }

  ~TracefsMount() override {
    core_->model().on_removal = [] {};
  }

  Result<void> serve(Loop& loop, const MountOptions& options, std::function<void()> on_unmounted) {
    Result<std::unique_ptr<Session>> session =
        Session::mount(loop, make_root_directory(layout_, core_->model(), arming_, drain_),
                       options.directory, options.source, std::move(on_unmounted));
    UTRACEFS_TRY(session);
    session_ = *std::move(session);
    core_->model().on_removal = [this] {
      tracing_.on_removal();
      session_->on_node_removed();
    };
    return {};
  }

 private:
  static constexpr int kPrinters = 2;

  void add_files() {
    Model& model = core_->model();
    probes::Engine& engine = core_->engine();
    Registry& registry = model.registry();
    ErrorLog& log = model.top().error_log();

    add_event_files(layout_, registry, arming_, drain_);
    add_trace_files(layout_, drain_);
    add_pipe_files(layout_, model.top(), tracing_.taps(), drain_, page_readers_);
    add_marker_files(layout_, drain_);
    add_buffer_files(layout_, drain_);
    add_control_files(layout_, model.top(), arming_, tracing_, drain_, page_readers_);
    add_task_files(layout_, model.top(), tracing_, drain_);
    add_engine_files(layout_, registry, engine, arming_, drain_, printers_);
    add_filter_files(layout_, drain_);
    add_trigger_files(layout_, core_->histograms(), arming_, drain_, printers_);
    add_synthetic_files(layout_, registry, log, arming_);
    add_definition_files(layout_, {registry, log, engine, definer_, arming_}, model.lock(), drain_);
    add_profile_files(layout_, registry, engine, definer_, drain_);
    const FunctionServices functions = {tracing_, arming_, drain_, printers_};
    add_tracer_files(layout_, functions);
    add_function_filter_files(layout_, model.top(), functions);
    add_call_profile_files(layout_, log, functions);
    add_function_list_file(layout_, engine, log, printers_);
    if (core_->kernel() != nullptr) {
      add_kernel_files(layout_, *core_->kernel(), log, core_->off_cpu(), tracing_);
    }
    add_readme(layout_);
  }

  std::unique_ptr<Core> core_;
  Arming arming_;
  DrainAccess drain_;
  Definer definer_;
  FunctionTracing tracing_;
  Workers printers_{kPrinters};  ///< For long texts.
  PageReaders page_readers_;
  Layout layout_;
  std::unique_ptr<Session> session_;
};

}  // namespace

Result<std::unique_ptr<Mount>> Mount::create(Loop& loop, const MountOptions& options,
                                             std::function<void()> on_unmounted) {
  auto core = std::make_unique<Core>();
  UTRACEFS_TRY(core->start(loop, options));
  auto mount = std::make_unique<TracefsMount>(loop, std::move(core));
  UTRACEFS_TRY(mount->serve(loop, options, std::move(on_unmounted)));
  return std::unique_ptr<Mount>(std::move(mount));
}

}  // namespace utracefs::fs
