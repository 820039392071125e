#include "daemon/session/output_files.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "daemon/format/flame_graph.h"
#include "daemon/format/text.h"
#include "daemon/report.h"
#include "daemon/system/files.h"

namespace utracefs::cli {

std::optional<OutputFormat> output_format_of(std::string_view path) {
  if (path.ends_with(".folded")) return OutputFormat::kFolded;
  if (path.ends_with(".svg")) return OutputFormat::kFlameGraph;
  if (path.ends_with(".json")) return OutputFormat::kTraceEvents;
  return std::nullopt;
}

Result<void> OutputFiles::open(const Words& paths) {
  for (const std::string& path : paths) {
    UniqueFd descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!descriptor) return os_error("cannot write " + displayable(path));
    files_.push_back({path, output_format_of(path).value(), std::move(descriptor)});
  }
  if (wants(OutputFormat::kTraceEvents)) timeline_.emplace();
  return {};
}

bool OutputFiles::wants(OutputFormat format) const {
  return std::ranges::count(files_, format, &File::format) != 0;
}

bool OutputFiles::wants_tree() const {
  return wants(OutputFormat::kFolded) || wants(OutputFormat::kFlameGraph);
}

Result<void> OutputFiles::flush() {
  if (!timeline_) return {};
  return append(OutputFormat::kTraceEvents, timeline_->take_text());
}

Result<void> OutputFiles::finish(const CallTree& tree, std::string_view title) {
  if (wants(OutputFormat::kFolded))
    UTRACEFS_TRY(append(OutputFormat::kFolded, folded_stacks(tree)));
  if (wants(OutputFormat::kFlameGraph)) {
    UTRACEFS_TRY(append(OutputFormat::kFlameGraph, flame_graph(tree, title)));
  }
  if (!timeline_) return {};
  if (timeline_->is_full()) {
    report(fmt::format("the timeline is full, and has only the first {}",
                       count_text(TraceEvents::kMaxEvents, "event")));
  }
  timeline_->close();
  return flush();
}

Result<void> OutputFiles::append(OutputFormat format, std::string_view text) {
  for (const File& file : files_) {
    if (file.format == format && !write_all(file.descriptor.get(), text)) {
      return os_error("cannot write " + displayable(file.path));
    }
  }
  return {};
}

}  // namespace utracefs::cli
