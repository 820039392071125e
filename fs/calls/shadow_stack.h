#pragma once

#include <cstdint>
#include <vector>

#include "probes/abi/call_pairing.h"

namespace utracefs::fs {

using agent::CallEnd;
using agent::OpenCall;

/// The open calls of one thread, in the daemon. A function is its address in the SymbolMap.
class ShadowStack : public agent::CallPairing<ShadowStack> {
 public:
  class Observer {
   public:
    /// `stack` does not yet have `call`. Its top() is the caller.
    virtual void on_open(const ShadowStack& stack, OpenCall& call) = 0;
    /// `stack` no longer has `call`.
    virtual void on_close(const ShadowStack& stack, const OpenCall& call, std::uint64_t time,
                          CallEnd end) = 0;

   protected:
    ~Observer() = default;
  };

  explicit ShadowStack(Observer& observer) : observer_(observer) {}

  /// Takes over calls that were opened elsewhere, outermost first.
  void take_over(const std::vector<OpenCall>& calls, std::uint64_t last_change) {
    for (const OpenCall& call : calls) resume(call);
    state_.last_change = last_change;
  }

 private:
  friend CallPairing;

  agent::PairingState& state() { return state_; }
  OpenCall& call_at(std::uint32_t index) { return calls_[index]; }
  bool make_room(std::uint32_t index) {
    if (index == calls_.size()) calls_.emplace_back();
    return true;
  }
  void opened(OpenCall& call) { observer_.on_open(*this, call); }
  void closed(const OpenCall& call, std::uint64_t time, CallEnd end) {
    observer_.on_close(*this, call, time, end);
  }

  Observer& observer_;
  agent::PairingState state_{};
  std::vector<OpenCall> calls_;
};

}  // namespace utracefs::fs
