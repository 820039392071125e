#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fs/buffer/record_merger.h"
#include "fs/model/instance.h"
#include "fs/output/graph_printer.h"
#include "fs/text/symbol_printer.h"

namespace utracefs::fs {

/// Prints an instance's records as the lines of `trace`. Make one for each read, under the
/// DrainLock.
class TracePrinter {
 public:
  /// Prints from `buffer`, which is the instance's or a copy. The reader keeps `history`.
  TracePrinter(Instance& instance, TraceBuffer& buffer, CpuChoice cpus, GraphHistory& history);

  /// The comments at the top of `trace`.
  void print_header(std::string& out) const;

  bool at_end() const { return records_.empty(); }
  std::uint32_t next_cpu() const { return records_.front().cpu; }
  /// Prints the oldest record, after any note of lost ones, and consumes it.
  void print_next(std::string& out);

 private:
  /// The columns before the time, which change only with the thread.
  struct Prefix {
    pid_t tid = 0;
    std::string text;
  };

  void print_context(const Record& record, std::string& out);
  std::string make_prefix(const Record& record) const;

  Instance& instance_;
  TraceBuffer& buffer_;
  RecordMerger records_;
  const Options& options_;
  const Registry& registry_;
  SymbolPrinter symbols_;
  std::optional<GraphPrinter> graph_;
  std::vector<Prefix> prefixes_;  ///< By CPU.
};

}  // namespace utracefs::fs
