#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#include <memory>
#include <optional>
#include <utility>

#include "probes/base/progress_line.h"
#include "probes/base/result.h"

namespace utracefs::fs {

/// A libfuse session. Parked requests share it, since they may outlast the mount.
class Connection {
 public:
  explicit Connection(fuse_session* session) : session_(session) {}
  ~Connection() { fuse_session_destroy(session_); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  fuse_session* get() const { return session_; }
  bool is_open() const { return fuse_session_exited(session_) == 0; }

 private:
  fuse_session* session_;
};

/// A request that may be answered later. If it never is, it fails with `code_if_dropped`.
class ParkedRequest {
 public:
  ParkedRequest(std::shared_ptr<Connection> connection, fuse_req_t request, int code_if_dropped)
      : connection_(std::move(connection)), request_(request), code_if_dropped_(code_if_dropped) {}
  ParkedRequest(const ParkedRequest&) = delete;
  ParkedRequest& operator=(const ParkedRequest&) = delete;

  ~ParkedRequest() {
    if (request_ != nullptr) fail(code_if_dropped_);
  }

  /// Answers with one of libfuse's `fuse_reply_*`. Returns whether the kernel took the answer.
  template <typename Reply, typename... Arguments>
  bool answer(Reply reply, Arguments... arguments) {
    progress_.reset();
    fuse_req_t request = std::exchange(request_, nullptr);
    if (connection_->is_open()) return reply(request, arguments...) == 0;
    fuse_reply_none(request);
    return false;
  }
  void fail(int code) { answer(fuse_reply_err, code); }
  void finish(const Result<void>& result) { fail(result ? 0 : result.error().code); }

  /// If it has not been answered yet, and until it is.
  void show_progress(Loop& loop, std::string_view activity) {
    if (request_ != nullptr)
      progress_.emplace(loop, fuse_req_ctx(request_)->pid, std::string(activity));
  }

 private:
  std::shared_ptr<Connection> connection_;
  fuse_req_t request_;
  int code_if_dropped_;
  std::optional<WaiterProgress> progress_;
};

}  // namespace utracefs::fs
