#include "fs/fuse/call.h"

#include <chrono>

#include "fs/fuse/pending_signals.h"
#include "probes/base/task.h"

namespace utracefs::fs {

void Calls::start(fuse_req_t request, std::shared_ptr<Inode> inode, Serve serve) {
  jobs_.start_soon(run(std::make_unique<Call>(*this, request, std::move(inode)), std::move(serve)));
}

Call& Calls::start_unasked(std::shared_ptr<Inode> inode, Serve serve) {
  auto call = std::make_unique<Call>(*this, nullptr, std::move(inode));
  Call& started = *call;
  jobs_.start(run(std::move(call), std::move(serve)));
  return started;
}

Job<> Calls::run(std::unique_ptr<Call> call, Serve serve) { co_await serve(*call); }

void Calls::finish_all() {
  loop_.run_until([this] {
    for (Call* call : running_) call->cancel();
    return running_.empty();
  });
}

Call::Call(Calls& calls, fuse_req_t request, std::shared_ptr<Inode> inode)
    : Request(calls.jobs_, request == nullptr ? 0 : fuse_req_ctx(request)->pid),
      calls_(calls),
      request_(request),
      inode_(std::move(inode)) {
  calls_.running_.insert(this);
  if (request != nullptr) fuse_req_interrupt_func(request, on_interrupt, this);
}

Call::~Call() {
  if (request_ != nullptr) fail(EIO);
  calls_.running_.erase(this);
}

// libfuse allows no answer from here, and there is none: the job only goes on in a later task.
void Call::on_interrupt(fuse_req_t /*request*/, void* self) {
  auto* call = static_cast<Call*>(self);
  call->interrupt();
  call->check_signals();
}

// The kernel interrupts a request only once, so after a harmless signal this has to keep looking.
void Call::check_signals() {
  constexpr std::chrono::milliseconds kPeriod(20);
  if (wants_to_give_up(probes::read_task_file(caller(), "status"))) {
    cancel();
    return;
  }
  if (!signal_check_) signal_check_.emplace(calls_.loop_);
  signal_check_->start(kPeriod, [this] { check_signals(); });
}

void Call::on_delay() {
  if (!shows_progress_ || progress_) return;
  progress_.emplace(calls_.loop_, caller(), "analysing and patching code for this write",
                    [this] { return activity ? activity->doing() : ""; });
}

}  // namespace utracefs::fs
