#include "fs/function/graph_tracer.h"

#include <algorithm>
#include <bit>

#include "fs/model/call_records.h"

namespace utracefs::fs {
namespace {

/// A call's OpenCall::note.
struct GraphNote {
  enum State : std::uint32_t { kOutside, kShown, kHidden };

  std::int32_t depth = 0;
  State state = kOutside;
};

}  // namespace

void GraphTracer::on_open(const ShadowStack& stack, OpenCall& call) {
  GraphNote note =
      stack.top() != nullptr ? std::bit_cast<GraphNote>(stack.top()->note) : GraphNote();
  if (note.state == GraphNote::kShown) ++note.depth;
  const bool is_too_deep =
      limits_->max_depth != 0 && static_cast<std::uint64_t>(note.depth) >= limits_->max_depth;
  if (is_too_deep || (tag() & kHidesGraph) != 0) {
    note.state = GraphNote::kHidden;
  } else if (note.state == GraphNote::kOutside && (tag() & kStartsGraph) != 0) {
    note.state = GraphNote::kShown;
  }
  call.note = std::bit_cast<std::uint64_t>(note);
  if (note.state != GraphNote::kShown || limits_->threshold != 0) return;
  store_call_record(instance(), thread().tid, thread().cpu, call.start + thread().slept,
                    GraphEntry{call.function, note.depth});
}

void GraphTracer::on_close(const ShadowStack& /*stack*/, const OpenCall& call, std::uint64_t time,
                           CallEnd /*end*/) {
  const auto note = std::bit_cast<GraphNote>(call.note);
  if (note.state != GraphNote::kShown || time - call.start < limits_->threshold) return;
  const std::uint64_t end = time + thread().slept;
  store_call_record(instance(), thread().tid, thread().cpu, std::max(end, thread().last_seen),
                    GraphExit{call.function, note.depth, 0, call.start + thread().slept, end});
}

void GraphTracer::on_loss(std::uint64_t count) {
  const std::vector<std::uint8_t> record = loss_record(thread().tid, count);
  instance().write({record, thread().last_seen, thread().cpu});
}

void GraphTracer::on_dropped(std::uint32_t cpu, std::uint64_t count) {
  instance().count_dropped(cpu, count);
}

}  // namespace utracefs::fs
