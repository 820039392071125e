#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fs/buffer/record_merger.h"
#include "fs/model/instance.h"
#include "fs/text/symbol_printer.h"

namespace utracefs::fs {

/// What a reader of `function_graph` remembers of the lines that it has printed.
struct GraphHistory {
  struct Cpu {
    std::optional<pid_t> tid;
    std::int32_t depth = 0;
    std::vector<std::uint64_t> opened;  ///< By depth: the function whose `{` is still open, or 0.
  };

  std::vector<Cpu> cpus;
};

/// As "12.345 us   ": microseconds, to at most seven digits, in a column of twelve.
std::string graph_duration(std::uint64_t nanoseconds);

/// Prints records as `function_graph` does. Make one for each read, under the DrainLock.
class GraphPrinter {
 public:
  GraphPrinter(const Instance& instance, SymbolPrinter& symbols, GraphHistory& history);

  void print_header(std::string& out) const;
  /// Whether the record is printed here. A stack is printed as under any tracer.
  static bool takes(const Record& record);
  /// Prints the oldest record and consumes it, with the next if the two are all of one call.
  void print_next(RecordMerger& records, std::string& out);

 private:
  void print_entry(const Record& record, RecordMerger& records, std::string& out);
  void print_exit(const Record& record, std::string& out);
  void print_comment(const Record& record, std::string& out);
  void print_context(const Record& record, std::string& out);
  /// The column of durations, and the indentation.
  void print_margin(std::optional<std::uint64_t> duration, std::int32_t depth,
                    std::string& out) const;
  std::string cpu_column(std::uint32_t cpu) const;
  std::string task_column(pid_t tid) const;

  const Instance& instance_;
  const Options& options_;
  SymbolPrinter& symbols_;
  GraphHistory& history_;
};

}  // namespace utracefs::fs
