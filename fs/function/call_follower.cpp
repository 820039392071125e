#include "fs/function/call_follower.h"

#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace utracefs::fs {
namespace {

bool thread_exists(pid_t tid) { return ::sched_getscheduler(tid) >= 0 || errno != ESRCH; }

}  // namespace

CallFollower::Thread& CallFollower::choose_thread(pid_t tid) {
  if (thread_ == nullptr || thread_->tid != tid) [[unlikely]] {
    thread_ = &threads_.try_emplace(tid, *this, tid).first->second;
  }
  return *thread_;
}

CallFollower::Thread& CallFollower::thread_of(const probes::Hit& hit, std::uint64_t cpu_time) {
  Thread& thread = choose_thread(hit.task->tid);
  if (thread.space != hit.space) [[unlikely]] {
    thread.stack.finish(thread.own_time(thread.last_seen));
    thread.stack.forget();
    thread.space = hit.space;
  }
  if (cpu_time != 0 && instance_->options().sleep_time) cpu_time = 0;
  if (thread.last_cpu_time != 0 && cpu_time >= thread.last_cpu_time) {
    thread.slept += (hit.time - thread.last_hit) - (cpu_time - thread.last_cpu_time);
  }
  thread.last_cpu_time = cpu_time;
  thread.cpu = hit.cpu;
  thread.last_seen = thread.last_hit = hit.time;
  return thread;
}

void CallFollower::enter(const probes::Hit& hit, ShadowStack::Entry entry, std::uint32_t tag,
                         std::uint64_t cpu_time) {
  if (!instance_->function_pids().admits(hit.task->tid)) return;
  tag_ = tag;
  Thread& thread = thread_of(hit, cpu_time);
  entry.time -= thread.slept;
  thread.stack.enter(entry);
}

std::optional<std::uint64_t> CallFollower::leave(const probes::Hit& hit, std::uint64_t function,
                                                 std::uint64_t slot, std::uint64_t cpu_time) {
  Thread& thread = thread_of(hit, cpu_time);
  const std::uint64_t time = hit.time - thread.slept;
  std::optional<std::uint64_t> duration;
  if (const OpenCall* top = thread.stack.top(); top != nullptr && top->slot == slot) {
    duration = std::max(time, top->start) - top->start;
  }
  if (!thread.stack.leave(function, slot, time) &&
      instance_->function_pids().admits(hit.task->tid)) {
    ++returns_without_entry;
  }
  return duration;
}

void CallFollower::pass(const probes::Hit& hit, const Function& landmark, std::uint64_t slot,
                        std::uint64_t argument, std::optional<std::uint32_t> tag,
                        std::uint64_t cpu_time) {
  Thread& thread = thread_of(hit, cpu_time);
  tag_ = tag.value_or(0);
  thread.stack.pass(landmark.landmark, {landmark.address, slot, hit.time - thread.slept}, argument,
                    tag && instance_->function_pids().admits(hit.task->tid));
}

const OpenCall* CallFollower::innermost_at(Moment moment) {
  const auto known = threads_.find(moment.tid);
  if (known == threads_.end() || !instance_->options().sleep_time) return nullptr;
  thread_ = &known->second;
  thread_->cpu = moment.cpu;
  thread_->last_seen = moment.time;
  return thread_->stack.top();
}

void CallFollower::enter_kernel(Moment moment, const std::shared_ptr<const Function>& function) {
  const OpenCall* const caller = innermost_at(moment);
  if (caller == nullptr) return;
  tag_ = subscribe(function, 0);
  thread_->stack.enter({function->address, caller->slot - 1, moment.time - thread_->slept});
}

bool CallFollower::leave_kernel(Moment moment, const std::function<bool(std::uint64_t)>& is_meant) {
  const OpenCall* const call = innermost_at(moment);
  return call != nullptr && is_meant(call->function) &&
         thread_->stack.leave(call->function, call->slot, moment.time - thread_->slept);
}

void CallFollower::on_gap(const probes::Task& task, std::uint64_t count) {
  if (!instance_->function_pids().admits(task.tid) && !threads_.contains(task.tid)) return;
  choose_thread(task.tid).stack.forget();
  on_loss(count);
}

void CallFollower::unsubscribe(const std::unordered_set<std::uint64_t>& functions,
                               std::uint64_t time) {
  for (auto& [tid, thread] : threads_) {
    thread_ = &thread;
    thread.stack.abandon([&](std::uint64_t function) { return functions.contains(function); },
                         thread.own_time(time));
  }
}

void CallFollower::sweep(std::uint64_t time) {
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    thread_ = &entry->second;
    if (thread_exists(thread_->tid)) {
      thread_->last_seen = std::max(thread_->last_seen, time);
      thread_->has_exited = false;
    } else if (std::exchange(thread_->has_exited, true)) {
      thread_->stack.finish(thread_->own_time(thread_->last_seen));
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
    thread.stack.finish(thread.own_time(thread_exists(tid) ? time : thread.last_seen));
  }
  threads_.clear();
  thread_ = nullptr;
}

}  // namespace utracefs::fs
