#include "fs/control/drain_access.h"

#include <chrono>
#include <utility>

#include "fs/control/sieves.h"

namespace utracefs::fs {

DrainAccess::DrainAccess(Loop& loop, Model& model, probes::Engine& engine)
    : model_(model), engine_(engine) {
  model.on_records = [&loop, latch = more_records_] {
    loop.post([latch] { std::exchange(*latch, Latch()).set(); });
  };
}

Job<Result<void>> DrainAccess::catch_up(Request& request) {
  const Latch delivered;
  engine_.flush_async(delivered.setter());
  return request.wait(delivered);
}

Job<Result<DrainLock::Guard>> DrainAccess::lock(Request& request) {
  // Enough for a batch of hits. It runs out only if the drain has lost its processor.
  constexpr std::chrono::microseconds kPatience(250);
  for (;;) {
    if (request.is_orphaned()) co_return Error{ENODEV, {}};
    DrainLock::Guard guard = model_.lock().lock_first(kPatience);
    if (guard) co_return std::move(guard);
    // A cancelled request may need the lock too, to undo what it has begun.
    [[maybe_unused]] const Result<void> cancelled = co_await request.give_way();
  }
}

Job<Result<DrainLock::Guard>> DrainAccess::settle(Request& request) {
  UTRACEFS_JOB_TRY(co_await catch_up(request));
  co_return co_await lock(request);
}

Job<Result<void>> DrainAccess::settle_tracing(Request& request, Instance& instance) {
  if (!instance.has_tracing_triggers()) co_return Result<void>();
  const Result<DrainLock::Guard> guard = co_await settle(request);
  if (!guard) co_return guard.error();
  instance.tracing().catch_up();
  co_return Result<void>();
}

void DrainAccess::tell_targets(const Event& event) { update_sieves(model_, engine_, event); }

Latch DrainAccess::more_records() {
  model_.expect_records();
  return *more_records_;
}

}  // namespace utracefs::fs
