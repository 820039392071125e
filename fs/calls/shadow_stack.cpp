#include "fs/calls/shadow_stack.h"

#include <algorithm>
#include <limits>

namespace utracefs::fs {
namespace {

/// A longjmp to a buffer that has been forgotten is settled by the thread's next hit.
constexpr std::size_t kMaxJumpBuffers = 1024;

}  // namespace

void ShadowStack::enter(const Entry& entry) {
  if (!calls_.empty() && (entry.slot >= calls_.back().slot || unwinding_ || !switches_.empty())) {
    close_dead_calls(entry);
  }
  OpenCall call{entry.function, entry.slot, std::max(entry.time, last_change_)};
  observer_.on_open(*this, call);
  last_change_ = call.start;
  if (!entry.is_followed || calls_.size() == kMaxDepth) {
    observer_.on_close(*this, call, call.start, CallEnd::kUnfollowed);
    return;
  }
  if (!calls_.empty() && call.slot > calls_.back().slot) switches_.push_back(calls_.size());
  calls_.push_back(call);
}

void ShadowStack::close_dead_calls(const Entry& entry) {
  if (unwinding_) {
    // A tail call leaves the calls at its own slot open.
    const std::size_t first = first_left_behind(entry.slot - (entry.is_tail_call ? 1 : 0));
    const Unwinding unwinding = *unwinding_;
    // Destructors run one frame after another, but a jump is over at once.
    if (unwinding.kind == Unwinding::kJump && first < calls_.size()) unwinding_.reset();
    close_from(first, unwinding.kind == Unwinding::kJump ? unwinding.since : entry.time,
               CallEnd::kUnwound);
  } else if (!entry.is_tail_call) {
    // This call has overwritten their return address, by whatever means they were left.
    while (const auto index = find(entry.slot, std::nullopt)) {
      close_from(*index, entry.time, CallEnd::kUnwound);
    }
  }
}

bool ShadowStack::leave(std::uint64_t function, std::uint64_t slot, std::uint64_t time) {
  const auto index = find(slot, function);
  if (!index) return false;
  std::uint64_t unwound_at = time;
  if (unwinding_ && calls_[*index].start < unwinding_->since) {
    if (unwinding_->kind == Unwinding::kJump) unwound_at = unwinding_->since;
    unwinding_.reset();
  }
  while (calls_.size() > *index + 1) close_top(unwound_at, CallEnd::kUnwound);
  close_top(time, CallEnd::kReturned);
  close_abandoned(time);
  return true;
}

void ShadowStack::end_throw(std::uint64_t slot, std::uint64_t time) {
  unwinding_.reset();
  close_from(first_left_behind(slot), time, CallEnd::kUnwound);
}

void ShadowStack::set_jump(std::uint64_t buffer, std::uint64_t slot) {
  if (jump_slots_.size() == kMaxJumpBuffers) jump_slots_.clear();
  jump_slots_[buffer] = slot;
}

void ShadowStack::long_jump(std::uint64_t buffer, std::uint64_t time) {
  if (const auto known = jump_slots_.find(buffer); known != jump_slots_.end()) {
    end_throw(known->second, time);
  } else {
    unwinding_ = {time, Unwinding::kJump};
  }
}

void ShadowStack::forget() {
  calls_.clear();
  switches_.clear();
  unwinding_.reset();
  jump_slots_.clear();
}

std::size_t ShadowStack::first_left_behind(std::uint64_t slot) const {
  // The slot is taken to be on the stack whose calls are nearest to it.
  std::size_t nearest_begin = 0;
  std::size_t nearest_end = 0;
  std::uint64_t nearest = std::numeric_limits<std::uint64_t>::max();
  for (std::size_t run = 0, begin = 0; begin < calls_.size(); ++run) {
    const std::size_t end = run < switches_.size() ? switches_[run] : calls_.size();
    const std::uint64_t within = std::clamp(slot, calls_[end - 1].slot, calls_[begin].slot);
    if (const std::uint64_t distance = std::max(slot, within) - std::min(slot, within);
        distance <= nearest) {
      nearest = distance;
      nearest_begin = begin;
      nearest_end = end;
    }
    begin = end;
  }
  while (nearest_end > nearest_begin && calls_[nearest_end - 1].slot <= slot) --nearest_end;
  return nearest_end;
}

std::optional<std::size_t> ShadowStack::find(std::uint64_t slot,
                                             std::optional<std::uint64_t> function) const {
  std::size_t runs_left = switches_.size();
  for (std::size_t end = calls_.size(); end != 0; --runs_left) {
    const std::size_t begin = runs_left == 0 ? 0 : switches_[runs_left - 1];
    if (slot > calls_[begin].slot) end = begin;
    for (; end > begin && calls_[end - 1].slot <= slot; --end) {
      const OpenCall& call = calls_[end - 1];
      if (call.slot == slot && call.function == function.value_or(call.function)) return end - 1;
    }
    end = begin;
  }
  return std::nullopt;
}

void ShadowStack::close_from(std::size_t index, std::uint64_t time, CallEnd end) {
  while (calls_.size() > index) close_top(time, end);
  close_abandoned(time);
}

void ShadowStack::close_top(std::uint64_t time, CallEnd end) {
  const OpenCall call = calls_.back();
  calls_.pop_back();
  if (!switches_.empty() && switches_.back() == calls_.size()) switches_.pop_back();
  time = std::max(time, last_change_);
  if (!calls_.empty()) calls_.back().in_callees += time - call.start;
  observer_.on_close(*this, call, time, end);
  last_change_ = time;
}

void ShadowStack::close_abandoned(std::uint64_t time) {
  while (!calls_.empty() && calls_.back().is_abandoned) close_top(time, CallEnd::kUnfinished);
}

}  // namespace utracefs::fs
