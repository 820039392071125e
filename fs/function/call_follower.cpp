#include "fs/function/call_follower.h"

#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace utracefs::fs {
namespace {

bool thread_exists(pid_t tid) { return ::sched_getscheduler(tid) >= 0 || errno != ESRCH; }

}  // namespace

CallFollower::Thread& CallFollower::thread_of(const probes::Hit& hit) {
  const pid_t tid = hit.task->tid;
  if (thread_ == nullptr || thread_->tid != tid) [[unlikely]] {
    thread_ = &threads_.try_emplace(tid, *this, tid).first->second;
  }
  if (thread_->space != hit.space) [[unlikely]] {
    thread_->stack.finish(thread_->last_seen);
    thread_->stack.forget();
    thread_->space = hit.space;
  }
  thread_->cpu = hit.cpu;
  thread_->last_seen = hit.time;
  return *thread_;
}

void CallFollower::enter(const probes::Hit& hit, const ShadowStack::Entry& entry,
                         std::uint32_t tag) {
  if (!instance_->function_pids().admits(hit.task->tid)) return;
  tag_ = tag;
  thread_of(hit).stack.enter(entry);
}

std::optional<std::uint64_t> CallFollower::leave(const probes::Hit& hit, std::uint64_t function,
                                                 std::uint64_t slot) {
  ShadowStack& stack = thread_of(hit).stack;
  std::optional<std::uint64_t> duration;
  if (const OpenCall* top = stack.top(); top != nullptr && top->slot == slot) {
    duration = std::max(hit.time, top->start) - top->start;
  }
  if (!stack.leave(function, slot, hit.time) && instance_->function_pids().admits(hit.task->tid)) {
    ++returns_without_entry;
  }
  return duration;
}

void CallFollower::pass(const probes::Hit& hit, libc::Landmark landmark, std::uint64_t slot,
                        std::uint64_t argument) {
  ShadowStack& stack = thread_of(hit).stack;
  switch (landmark) {
    case libc::Landmark::kThrow:
      return stack.begin_throw(hit.time);
    case libc::Landmark::kCatch:
      return stack.end_throw(slot, hit.time);
    case libc::Landmark::kSetJump:
      return stack.set_jump(argument, slot);
    case libc::Landmark::kLongJump:
      return stack.long_jump(argument, hit.time);
    case libc::Landmark::kExit:
      return stack.finish(hit.time);
    case libc::Landmark::kNone:
      return;
  }
}

void CallFollower::on_gap(const probes::Task& task, std::uint64_t count) {
  if (!instance_->function_pids().admits(task.tid) && !threads_.contains(task.tid)) return;
  thread_ = &threads_.try_emplace(task.tid, *this, task.tid).first->second;
  thread_->stack.forget();
  on_loss(count);
}

void CallFollower::unsubscribe(const std::unordered_set<std::uint64_t>& functions,
                               std::uint64_t time) {
  for (auto& [tid, thread] : threads_) {
    thread_ = &thread;
    thread.stack.abandon([&](std::uint64_t function) { return functions.contains(function); },
                         time);
  }
}

void CallFollower::sweep(std::uint64_t time) {
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    thread_ = &entry->second;
    if (thread_exists(thread_->tid)) {
      thread_->last_seen = std::max(thread_->last_seen, time);
      thread_->has_exited = false;
    } else if (std::exchange(thread_->has_exited, true)) {
      thread_->stack.finish(thread_->last_seen);
      entry = threads_.erase(entry);
      continue;
    }
    ++entry;
  }
  thread_ = nullptr;
}

void CallFollower::finish(std::uint64_t time) {
  for (auto& [tid, thread] : threads_) {
    thread_ = &thread;
    thread.stack.finish(thread_exists(tid) ? time : thread.last_seen);
  }
  threads_.clear();
  thread_ = nullptr;
}

}  // namespace utracefs::fs
