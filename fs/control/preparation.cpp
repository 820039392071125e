#include "fs/control/preparation.h"

namespace utracefs::fs {

Job<Result<void>> prepare(Request& request, probes::Engine& engine,
                          const probes::Location& location) {
  const Latch ready;
  if (engine.prepared(location)) {
    ready.set();
  } else {
    engine.prepare(location, ready.setter());
  }
  return request.wait(ready);
}

Job<Result<probes::ProbeSpec>> study(Request& request, probes::Engine& engine,
                                     probes::ProbeSpec spec) {
  const auto activity = request.activity = std::make_shared<Activity>();
  const auto result = std::make_shared<Result<probes::ProbeSpec>>(Error{});
  const Latch done;
  engine.study(
      std::move(spec), [activity](const std::string& doing) { return activity->report(doing); },
      [result, done](Result<probes::ProbeSpec> studied) {
        *result = std::move(studied);
        done.set();
      });
  const Result<void> waited = co_await request.wait(done);
  activity->end();
  if (!waited) co_return waited.error();
  co_return std::move(*result);
}

}  // namespace utracefs::fs
