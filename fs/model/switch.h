#pragma once

#include <cstdint>

namespace utracefs::fs {

/// A flag that users set at once and hits obey in their own time: `enable` or `tracing_on`.
///
/// The strand has its own copy, so that a write needs no lock. The drain's copy follows when the
/// hits that were made before the write have passed. A trigger flips only the drain's.
class Switch {
 public:
  explicit Switch(bool on) : shown_(on), actual_(on) {}

  // For the strand.
  bool shown() const { return shown_; }
  /// Follow it with one deliver(on), in hit order.
  void ask(bool on) {
    shown_ = on;
    ++asked_;
  }
  /// Shows what triggers have done, unless a later write is on its way. Under the DrainLock.
  void catch_up() {
    if (asked_ == delivered_) shown_ = actual_;
  }

  // Under the DrainLock.
  bool actual() const { return actual_; }
  void flip(bool on) { actual_ = on; }
  void deliver(bool on) {
    actual_ = on;
    ++delivered_;
  }

 private:
  bool shown_;
  bool actual_;
  std::uint32_t asked_ = 0;
  std::uint32_t delivered_ = 0;
};

}  // namespace utracefs::fs
