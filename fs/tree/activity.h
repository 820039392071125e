#pragma once

#include <mutex>
#include <string>

namespace utracefs::fs {

/// What a worker is doing for a request, and whether that is still wanted. For any thread.
class Activity {
 public:
  /// Returns false once it has ended.
  bool report(const std::string& doing) {
    const std::scoped_lock lock(mutex_);
    if (!has_ended_) doing_ = doing;
    return !has_ended_;
  }
  void end() {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
    doing_.clear();
  }
  std::string doing() const {
    const std::scoped_lock lock(mutex_);
    return doing_;
  }

 private:
  mutable std::mutex mutex_;
  std::string doing_;
  bool has_ended_ = false;
};

}  // namespace utracefs::fs
