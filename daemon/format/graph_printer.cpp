#include "daemon/format/graph_printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "daemon/format/text.h"

namespace utracefs::cli {
namespace {

/// Deeper calls are indented no further, or a deep recursion would print gigabytes of spaces.
constexpr std::uint32_t kDeepestIndent = 100;

}  // namespace

void GraphPrinter::enter(const Call& call) {
  open_held(call.tid);
  if (call.state == Call::State::kOpen) held_[call.tid] = {call};
}

void GraphPrinter::leave(const Call& call) {
  if (call.state == Call::State::kUnfinished) {
    open_held(call.tid);
    print(call, "} /* ", " has not returned */");
  } else if (held_.erase(call.tid) != 0) {
    print(call, "", ";");
  } else {
    print(call, "} /* ", " */");
  }
}

void GraphPrinter::lose(std::uint64_t records) {
  while (!held_.empty()) open_held(held_.begin()->first);
  out_ += fmt::format("/* LOST {} */\n", count_text(records, "record"));
}

void GraphPrinter::pause() {
  for (auto next = held_.begin(); next != held_.end();) {
    auto& [tid, held] = *next++;
    if (std::exchange(held.has_waited, true)) open_held(tid);
  }
}

void GraphPrinter::open_held(pid_t tid) {
  if (const auto held = held_.extract(tid)) print(held.mapped().call, "", " {");
}

void GraphPrinter::print(const Call& call, std::string_view before, std::string_view after) {
  if (!std::exchange(has_header_, true)) out_ += "#   TID          DURATION   FUNCTION CALLS\n";
  const auto out = std::back_inserter(out_);
  if (call.state == Call::State::kOpen) {
    fmt::format_to(out, "{:7}) {:16} |  ", call.tid, "");
  } else {
    fmt::format_to(out, "{:7}) {:9}.{:03} us |  ", call.tid, call.duration / 1000,
                   call.duration % 1000);
  }
  out_.append(std::size_t{2} * std::min(call.depth, kDeepestIndent), ' ');
  const std::string& name = shown_name(*call.function);
  const bool needs_parentheses = before.empty() && call.function->name == call.function->symbol;
  out_.append(before).append(name).append(needs_parentheses ? "()" : "").append(after) += '\n';
}

const std::string& GraphPrinter::shown_name(const FunctionName& function) {
  const auto [entry, is_new] = names_.try_emplace(&function);
  if (is_new) entry->second = displayable(function.name);
  return entry->second;
}

}  // namespace utracefs::cli
