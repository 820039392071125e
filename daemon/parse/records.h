#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/format/results.h"

/// Reads trace_pipe and hist, as they are written with 1 in utracefs/escape_strings.
namespace utracefs::cli {

/// `text` with each C++ symbol demangled, except between double quotes.
std::string with_demangled_names(std::string_view text);

/// A line of trace_pipe for a terminal: C++ names are demangled, and UTF-8 is shown as such.
std::string readable_record(std::string_view line);

/// Whether the line only says that records were overwritten.
bool is_loss_mark(std::string_view line);

/// Gathers the lines of trace_pipe into records, each with the stack that follows it.
class RecordReader {
 public:
  explicit RecordReader(std::function<void(const TraceRecord&)> deliver)
      : deliver_(std::move(deliver)) {}

  void read(std::string_view line);
  /// Delivers the last record. Call it when the pipe is empty, since no stack can follow then.
  void flush();

 private:
  std::function<void(const TraceRecord&)> deliver_;
  std::optional<TraceRecord> record_;
  bool in_own_stack_ = false;
};

/// A `hist` file with one histogram, which has no value but `hitcount`. The table's keys are
/// those of the trigger, without a stack.
HistogramTable parse_histogram(std::string_view text);

}  // namespace utracefs::cli
