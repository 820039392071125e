#include "daemon/parse/calls.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "daemon/format/text.h"
#include "daemon/parse/tables.h"
#include "fs/text/scan.h"

namespace utracefs::cli {
namespace {

enum CallColumn : std::uint8_t {
  kKindColumn,
  kTimeColumn,
  kPidColumn,
  kTidColumn,
  kDepthColumn,
  kDurationColumn,
  kModuleColumn,
  kSymbolColumn,
  kNameColumn,
  kCommColumn,
};

}  // namespace

void CallReader::read(std::string_view line) {
  const Columns row = fs::split(line, '\t');
  if (row.size() > kDurationColumn && row[kKindColumn] == "lost") {
    for (CallListener* listener : listeners_) listener->lose(leading_number(row[kDurationColumn]));
  }
  const bool is_entry = row[kKindColumn] == "entry";
  if (row.size() <= kCommColumn || (!is_entry && row[kKindColumn] != "exit")) return;

  const auto [function, is_new] =
      functions_.try_emplace({row[kModuleColumn].begin(), row[kSymbolColumn].end()});
  if (is_new) function->second = function_in(row, kModuleColumn);
  const std::uint64_t time = leading_number(row[kTimeColumn]);
  const std::uint64_t duration = is_entry ? 0 : leading_number(row[kDurationColumn]);
  const Call call = {&function->second,
                     &*comms_.insert(unescaped(row[kCommColumn])).first,
                     static_cast<pid_t>(leading_number(row[kPidColumn])),
                     static_cast<pid_t>(leading_number(row[kTidColumn])),
                     static_cast<std::uint32_t>(leading_number(row[kDepthColumn])),
                     time - duration,
                     duration};

  Thread& thread = threads_[call.tid];
  if (is_entry) {
    enter(thread, call);
  } else if (records_ == Records::kAll) {
    leave(thread, call);
  } else {
    thread.held.push_back(call);
    if (call.depth == 0 || thread.held.size() >= kMaxHeld) release_held(thread);
  }
  thread.last_time = time;
  if (thread.open.empty() && thread.held.empty()) threads_.erase(call.tid);
}

void CallReader::pause() {
  for (CallListener* listener : listeners_) listener->pause();
}

void CallReader::finish() {
  for (auto& [tid, thread] : threads_) {
    release_held(thread);
    close_from(thread, 0);
  }
  threads_.clear();
}

void CallReader::enter(Thread& thread, const Call& call) {
  close_from(thread, call.depth);
  thread.open.push_back(call);
  for (CallListener* listener : listeners_) listener->enter(call);
}

void CallReader::leave(Thread& thread, Call call) {
  close_from(thread, call.depth + 1);
  const Call* top = thread.open.empty() ? nullptr : &thread.open.back();
  if (top != nullptr && top->function == call.function && top->start == call.start) {
    call.state = Call::State::kReturned;
  } else {
    call.state = Call::State::kEntryUnseen;
    enter(thread, call);
  }
  thread.open.pop_back();
  for (CallListener* listener : listeners_) listener->leave(call);
}

void CallReader::close_from(Thread& thread, std::uint32_t depth) {
  for (; !thread.open.empty() && thread.open.back().depth >= depth; thread.open.pop_back()) {
    Call& call = thread.open.back();
    call.state = Call::State::kUnfinished;
    call.duration = std::max(thread.last_time, call.start) - call.start;
    for (CallListener* listener : listeners_) listener->leave(call);
  }
}

void CallReader::release_held(Thread& thread) {
  std::vector<Call> calls = std::exchange(thread.held, {});
  std::ranges::sort(calls, {}, [](const Call& call) { return std::tie(call.start, call.depth); });
  const auto return_before = [&](std::uint32_t depth, std::uint64_t time) {
    while (!thread.open.empty()) {
      const Call& top = thread.open.back();
      if (top.depth < depth && top.start + top.duration >= time) return;
      leave(thread, top);
    }
  };
  for (const Call& call : calls) {
    return_before(call.depth, call.start);
    enter(thread, call);
  }
  return_before(0, 0);
}

}  // namespace utracefs::cli
