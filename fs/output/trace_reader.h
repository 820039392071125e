#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fs/model/instance.h"
#include "fs/output/graph_printer.h"

namespace utracefs::fs {

class TracePrinter;

/// Which records a `trace` or `snapshot` file shows.
struct TraceSource {
  Instance& instance;
  CpuChoice cpu;
  bool is_snapshot;
};

/// Makes the text of the records as they were when it began, however many have come or gone since.
class TraceReader {
 public:
  /// Under the DrainLock.
  explicit TraceReader(const TraceSource& source);

  /// The offset of the first byte that it can still give.
  std::uint64_t start() const { return start_; }
  /// Prints a bounded number of records, and returns whether text_at() can now be asked for that
  /// range. Under the DrainLock.
  bool advance(std::uint64_t offset, std::size_t size);
  std::string_view text_at(std::uint64_t offset, std::size_t size) const;

 private:
  std::size_t index_of(std::uint64_t offset) const;
  void print_next(TracePrinter& printer);

  TraceSource source_;
  std::uint64_t generation_;
  TraceBuffer records_;
  std::vector<bool> unannounced_;
  GraphHistory history_;
  std::string text_;
  std::uint64_t start_ = 0;
};

}  // namespace utracefs::fs
