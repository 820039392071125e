#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/format/call_tree.h"
#include "daemon/format/json.h"
#include "daemon/words.h"
#include "probes/base/result.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {

enum class OutputFormat : std::uint8_t { kFolded, kFlameGraph, kTraceEvents };

/// By the extension.
std::optional<OutputFormat> output_format_of(std::string_view path);

/// The files of `-o`.
class OutputFiles {
 public:
  /// Creates them before the tracing, so that a bad path does not cost a recording.
  Result<void> open(const Words& paths);

  bool wants_tree() const;
  /// Null unless a file wants a timeline.
  TraceEvents* timeline() { return timeline_ ? &*timeline_ : nullptr; }

  /// Writes what the timeline has gathered so far.
  Result<void> flush();
  Result<void> finish(const CallTree& tree, std::string_view title);

 private:
  struct File {
    std::string path;
    OutputFormat format;
    UniqueFd descriptor;
  };

  bool wants(OutputFormat format) const;
  Result<void> append(OutputFormat format, std::string_view text);

  std::vector<File> files_;
  std::optional<TraceEvents> timeline_;
};

}  // namespace utracefs::cli
