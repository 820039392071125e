#include "fs/buffer/record_merger.h"

#include <algorithm>
#include <tuple>

namespace utracefs::fs {
namespace {

constexpr auto kIsLater = [](const RecordMerger::Next& a, const RecordMerger::Next& b) {
  return std::tie(a.entry.time, a.cpu) > std::tie(b.entry.time, b.cpu);
};

}  // namespace

RecordMerger::RecordMerger(TraceBuffer& buffer, CpuChoice cpus) : buffer_(buffer) {
  std::uint32_t cpu = cpus.value_or(0);
  for (const CpuBuffer& source : buffer.select(cpus)) {
    if (!source.empty()) heads_.push_back({source.front(), cpu});
    ++cpu;
  }
  std::make_heap(heads_.begin(), heads_.end(), kIsLater);
}

void RecordMerger::reorder_front() {
  if (buffer_[front().cpu].empty()) {
    std::pop_heap(heads_.begin(), heads_.end(), kIsLater);
    heads_.pop_back();
    return;
  }
  // The next record is mostly of the same CPU, and then this moves nothing.
  for (std::size_t at = 0, child = 1; child < heads_.size(); at = child, child = 2 * at + 1) {
    if (child + 1 < heads_.size() && kIsLater(heads_[child], heads_[child + 1])) ++child;
    if (!kIsLater(heads_[at], heads_[child])) break;
    std::swap(heads_[at], heads_[child]);
  }
}

}  // namespace utracefs::fs
