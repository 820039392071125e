#pragma once

#include <cstdint>
#include <vector>

#include "fs/buffer/trace_buffer.h"

namespace utracefs::fs {

/// Consumes the records of some CPUs in time order. Nothing else may change them meanwhile.
class RecordMerger {
 public:
  struct Next {
    CpuBuffer::Entry entry;
    std::uint32_t cpu;
  };

  RecordMerger(TraceBuffer& buffer, CpuChoice cpus);

  bool empty() const { return heads_.empty(); }
  const Next& front() const { return heads_.front(); }
  void pop() {
    pop_with([](const CpuBuffer::Entry& /*next*/) { return false; });
  }
  /// Also consumes the next record of the same CPU, if there is one and `takes` says so.
  template <typename Predicate>
  void pop_with(Predicate takes) {
    CpuBuffer& source = buffer_[front().cpu];
    source.pop(front().entry);
    if (!source.empty()) {
      heads_.front().entry = source.front();
      if (takes(front().entry)) return pop();
      if (heads_.size() == 1) return;
    }
    reorder_front();
  }

 private:
  void reorder_front();

  TraceBuffer& buffer_;
  std::vector<Next> heads_;  ///< A heap of each CPU's oldest record.
};

}  // namespace utracefs::fs
