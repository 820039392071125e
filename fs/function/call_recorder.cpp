#include "fs/function/call_recorder.h"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

namespace utracefs::fs {
namespace {

std::uint64_t fetched_word(const probes::Hit& hit, std::size_t index) {
  return load_unaligned<std::uint64_t>(hit.data.data() + index * sizeof(std::uint64_t));
}

}  // namespace

void CallRecorder::on_hit(Tap& tap, const probes::Hit& hit) {
  if (tap.users.empty()) return;
  if (hit.task->pid != last_pid_ || last_span_ == nullptr) [[unlikely]] {
    last_pid_ = hit.task->pid;
    last_span_ =
        &activity_.processes.try_emplace(last_pid_, Activity::Span{hit.time}).first->second;
  }
  last_span_->last = hit.time;
  ++tap.load.hits;
  if (!Tap::is_return(hit.cookie)) ++tap.calls;
  switch (tap.kind) {
    case Tap::Kind::kCalls:
      return on_call(tap, hit);
    case Tap::Kind::kLandmark:
      return on_landmark(tap, hit);
    case Tap::Kind::kEntries:
      return on_entry(tap, hit);
  }
}

void CallRecorder::on_call(Tap& tap, const probes::Hit& hit) {
  const std::uint64_t function = tap.function->address;
  const std::uint64_t stack_pointer = fetched_word(hit, 0);
  const std::uint64_t cpu_time = tap.needs.cpu_time ? fetched_word(hit, 1) : 0;
  if (!Tap::is_return(hit.cookie)) {
    const ShadowStack::Entry entry = {function, stack_pointer, hit.time, hit.is_followed,
                                      hit.is_tail_call};
    for (const Tap::User& user : tap.users) user.follower->enter(hit, entry, user.flags, cpu_time);
    return;
  }
  // The return has taken its address off the stack.
  const std::uint64_t slot = stack_pointer - sizeof(std::uint64_t);
  for (const Tap::User& user : tap.users) {
    if (const auto duration = user.follower->leave(hit, function, slot, cpu_time)) {
      ++tap.load.timed_calls;
      tap.load.time += *duration;
    }
  }
}

void CallRecorder::on_landmark(Tap& tap, const probes::Hit& hit) {
  const std::uint64_t cpu_time = tap.needs.cpu_time ? fetched_word(hit, 2) : 0;
  for (const Tap::User& user : tap.users) {
    user.follower->pass(hit, *tap.function, fetched_word(hit, 0), fetched_word(hit, 1),
                        user.traces ? std::optional(user.flags) : std::nullopt, cpu_time);
  }
}

void CallRecorder::on_entry(Tap& tap, const probes::Hit& hit) {
  stack_.clear();
  for (const probes::GlobalAddress frame : hit.stack) stack_.push_back(frame.value);
  if (!stack_.empty()) ++tap.load.hits_with_stack;
  std::array<std::uint8_t, EventFormat::kCommonSize> common{};
  store_common_fields(common.data(), static_cast<std::uint16_t>(Builtin::kFunction), hit.task->tid);
  const Record record = {common, hit.time, hit.cpu, hit.task->name, stack_};
  const FunctionCall call = {
      tap.function->address,
      hit.space->to_global(probes::RemoteAddress{fetched_word(hit, 0)}).value};
  for (const Tap::User& user : tap.users) user.listener->on_entry(call, record);
}

void CallRecorder::on_dropped(Tap& tap, std::uint32_t cpu, std::uint64_t count) {
  tap.load.hits += count;
  for (const Tap::User& user : tap.users) {
    if (user.follower) user.follower->on_dropped(cpu, count);
    if (user.listener) user.listener->on_dropped(cpu, count);
  }
}

void CallRecorder::on_gap(const probes::Task& task, std::uint64_t count) {
  for (const auto& follower : followers_) follower->on_gap(task, count);
}

void CallRecorder::apply(const std::vector<Change>& changes, const Followers& followers,
                         std::uint64_t time) {
  for (const auto& follower : followers_) {
    if (std::ranges::count(followers, follower) == 0) follower->finish(time);
  }
  followers_ = followers;

  std::unordered_map<CallFollower*, std::unordered_set<std::uint64_t>> ended;
  for (const auto& [tap, users] : changes) {
    for (const Tap::User& user : tap->users) {
      if (user.follower && std::ranges::count(users, user.follower, &Tap::User::follower) == 0) {
        ended[user.follower.get()].insert(tap->function->address);
      }
    }
    tap->users = users;
    for (Tap::User& user : tap->users) {
      if (user.follower && user.traces) {
        user.flags = user.follower->subscribe(tap->function, user.flags);
      }
    }
  }
  for (const auto& follower : followers_) {
    if (const auto functions = ended.find(follower.get()); functions != ended.end()) {
      follower->unsubscribe(functions->second, time);
    }
  }
}

void CallRecorder::sweep(std::uint64_t time) {
  for (const auto& follower : followers_) follower->sweep(time);
}

void CallRecorder::expect(const std::vector<std::shared_ptr<Tap>>& taps) {
  for (const auto& tap : taps) {
    if (!tap->number) continue;
    numbered_.resize(std::max<std::size_t>(numbered_.size(), *tap->number + 1));
    numbered_[*tap->number] = tap;
  }
}

std::shared_ptr<const Function> CallRecorder::function_numbered(std::uint16_t number) const {
  return number < numbered_.size() && numbered_[number] ? numbered_[number]->function : nullptr;
}

void CallRecorder::add_loads(const std::vector<probes::CallSums::Load>& loads, std::uint64_t time) {
  const std::uint64_t since = std::exchange(last_loads_, time);
  for (const probes::CallSums::Load& load : loads) {
    activity_.handler_time += load.handler_time;
    if (load.functions.empty()) continue;
    activity_.processes.try_emplace(load.pid, Activity::Span{since}).first->second.last = time;
    for (const auto& [number, calls, calls_time] : load.functions) {
      if (!function_numbered(number)) continue;
      Tap& tap = *numbered_[number];
      tap.calls += calls;
      // The budget cannot judge it until it is armed everywhere, and then must not see old calls.
      if (tap.users.empty()) continue;
      tap.load.hits += 2 * calls;
      tap.load.timed_calls += calls;
      tap.load.time += calls_time;
    }
  }
}

CallRecorder::Activity CallRecorder::take_activity() {
  last_span_ = nullptr;
  return std::exchange(activity_, {});
}

}  // namespace utracefs::fs
