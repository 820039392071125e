#include "fs/tree/request.h"

namespace utracefs::fs {

void Request::cancel() {
  interrupt();
  cancelled_.set();
}

Job<Result<void>> Request::wait(Latch latch) { return wait_unless(std::move(latch), cancelled_); }

Job<Result<void>> Request::wait_for_input(Latch latch) {
  return wait_unless(std::move(latch), interrupted_);
}

Job<bool> Request::wait_until(Latch latch, Jobs::Clock::time_point deadline) {
  on_delay();
  return jobs_.wait(std::move(latch), cancelled_, deadline);
}

Job<Result<void>> Request::wait_unless(Latch latch, Cancellation cancellation) {
  if (latch.is_set()) co_return Result<void>();
  on_delay();
  const bool has_happened = co_await jobs_.wait(latch, cancellation);
  slice_ = {};
  if (!has_happened) co_return Error{EINTR, {}};
  co_return Result<void>();
}

Job<Result<void>> Request::give_way() {
  on_delay();
  co_await jobs_.yield();
  slice_ = {};
  if (cancelled_.is_set()) co_return Error{EINTR, {}};
  co_return Result<void>();
}

}  // namespace utracefs::fs
