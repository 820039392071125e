#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_set>
#include <utility>

#include "fs/fuse/inode_table.h"
#include "fs/fuse/libfuse.h"
#include "fs/tree/request.h"
#include "probes/base/progress_line.h"

namespace utracefs::fs {

class Call;

/// The requests that jobs are serving.
class Calls {
 public:
  /// Gets a Call that it must answer.
  using Serve = std::function<Job<>(Call&)>;

  explicit Calls(Loop& loop) : loop_(loop), jobs_(loop) {}

  /// The job may be over when this returns. `serve` lasts as long as its job.
  void start(fuse_req_t request, std::shared_ptr<Inode> inode, Serve serve);
  /// For a job that no caller waits for. It begins after the present task.
  Call& start_unasked(std::shared_ptr<Inode> inode, Serve serve);
  /// Cancels them all, and runs the loop until they have ended. Not for use inside a task.
  void finish_all();

  /// False once the mount has gone, and no answer can be sent.
  bool is_connected = true;

 private:
  friend class Call;

  static Job<> run(std::unique_ptr<Call> call, Serve serve);

  Loop& loop_;
  Jobs jobs_;
  std::unordered_set<Call*> running_;
};

/// One FUSE request, from the start of its job to the answer. It turns FUSE's interrupt into
/// Request::interrupt and Request::cancel.
class Call final : public Request {
 public:
  Call(Calls& calls, fuse_req_t request, std::shared_ptr<Inode> inode);
  ~Call() override;

  bool is_orphaned() const override { return !inode_->alive(); }

  /// Answers with one of libfuse's `fuse_reply_*`. Returns whether the kernel took the answer.
  template <typename Reply, typename... Arguments>
  bool answer(Reply reply, Arguments... arguments) {
    progress_.reset();
    signal_check_.reset();
    fuse_req_t request = std::exchange(request_, nullptr);
    if (calls_.is_connected) return reply(request, arguments...) == 0;
    fuse_reply_none(request);
    return false;
  }
  void fail(int code) { answer(fuse_reply_err, code); }
  void finish(const Result<void>& result) { fail(result ? 0 : result.error().code); }

  /// If the answer takes long, the caller's terminal is told so.
  void show_progress() { shows_progress_ = true; }

 private:
  static void on_interrupt(fuse_req_t request, void* self);
  void check_signals();
  void on_delay() override;

  Calls& calls_;
  fuse_req_t request_;
  std::shared_ptr<Inode> inode_;
  bool shows_progress_ = false;
  std::optional<WaiterProgress> progress_;
  std::optional<Timer> signal_check_;
};

}  // namespace utracefs::fs
