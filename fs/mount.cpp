#include "fs/mount.h"

#include <utility>

#include "fs/files/catalog.h"
#include "fs/filter/filter_files.h"
#include "fs/fuse/session.h"
#include "fs/synthetic/synthetic_files.h"
#include "fs/trigger/trigger_files.h"

namespace utracefs::fs {
namespace {

Layout make_layout(Tracer& tracer) {
  Layout layout;
  add_event_files(layout);
  add_trace_files(layout);
  add_pipe_files(layout);
  add_marker_files(layout);
  add_buffer_files(layout);
  add_control_files(layout);
  add_task_files(layout);
  add_engine_files(layout);
  add_filter_files(layout);
  add_trigger_files(layout);
  add_synthetic_files(layout, tracer);
  // These two use what the others have put in the layout.
  add_definition_files(layout, tracer);
  add_readme(layout);
  return layout;
}

class TracefsMount final : public Mount {
 public:
  explicit TracefsMount(std::unique_ptr<Tracer> tracer)
      : tracer_(std::move(tracer)), layout_(make_layout(*tracer_)) {}

  ~TracefsMount() override {
    session_.reset();
    tracer_.reset();  // its triggers may refer to what the layout holds
  }

  Result<void> serve(const MountOptions& options, std::function<void()> on_unmounted) {
    Result<std::unique_ptr<Mount>> session = serve_tree(
        tracer_->loop(), make_root_directory(layout_, *tracer_), options, std::move(on_unmounted));
    UTRACEFS_TRY(session);
    session_ = *std::move(session);
    return {};
  }

 private:
  std::unique_ptr<Tracer> tracer_;
  Layout layout_;
  std::unique_ptr<Mount> session_;
};

}  // namespace

Result<std::unique_ptr<Mount>> Mount::create(Loop& loop, const MountOptions& options,
                                             std::function<void()> on_unmounted) {
  Result<std::unique_ptr<Tracer>> tracer = Tracer::create(loop);
  UTRACEFS_TRY(tracer);
  auto mount = std::make_unique<TracefsMount>(*std::move(tracer));
  UTRACEFS_TRY(mount->serve(options, std::move(on_unmounted)));
  return std::unique_ptr<Mount>(std::move(mount));
}

}  // namespace utracefs::fs
