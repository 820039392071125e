#pragma once

#include "fs/model/model.h"
#include "fs/tree/request.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// Lets a request at what the drain touches, without holding up any other request.
class DrainAccess {
 public:
  DrainAccess(Loop& loop, Model& model, probes::Engine& engine);

  /// Ends when the hits made so far have been delivered.
  Job<Result<void>> catch_up(Request& request);
  /// Keeps the drain out. Fails only with ENODEV, if the request's file has gone meanwhile.
  Job<Result<DrainLock::Guard>> lock(Request& request);
  /// One and then the other.
  Job<Result<DrainLock::Guard>> settle(Request& request);

  /// Makes Instance::tracing_on true to what triggers have done. It waits only if there are some.
  Job<Result<void>> settle_tracing(Request& request, Instance& instance);

  /// Has the targets follow a change to the event's filters or histograms. Without the lock.
  void tell_targets(const Event& event);

  /// Is set when there may be more to read. Under the lock.
  Latch more_records();

 private:
  Model& model_;
  probes::Engine& engine_;
  std::shared_ptr<Latch> more_records_ = std::make_shared<Latch>();
};

}  // namespace utracefs::fs
