#include "daemon/session/losses.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/format/text.h"
#include "daemon/report.h"
#include "probes/base/task.h"
#include "probes/hit.h"

namespace utracefs::cli {

void report_count(std::uint64_t count, std::string_view noun, std::string_view what) {
  if (count != 0) report(fmt::format("{} {}", count_text(count, noun), what));
}

Result<void> report_losses(Tracefs& files) {
  const auto text = files.read("utracefs/stats");
  UTRACEFS_TRY(text);
  Counters stats = parse_counters(*text);
  std::uint64_t overwritten = 0;
  for (std::uint32_t cpu = 0; cpu < probes::cpu_count(); ++cpu) {
    const auto counts = files.read(fmt::format("per_cpu/cpu{}/stats", cpu));
    if (counts) overwritten += probes::numeric_field(*counts, "overrun");
  }
  report_count(stats["lost_events"], "hit", "lost: they came faster than the daemon could read");
  report_count(overwritten, "record", "lost: they came faster than they could be printed");
  report_count(stats["missed_events"], "hit",
               "missed: inside another hit, or a return that could not be followed");
  report_count(stats["untraced_children"], "process", "not traced");
  report_count(stats["dropped_targets"], "process", "let go: its shared memory made no sense");
  return {};
}

void enlarge_buffer(Tracefs& files) {
  constexpr std::uint32_t kTotalKilobytes = 256 * 1024;
  constexpr std::uint32_t kLeastKilobytes = 4096;
  const std::uint32_t each = std::max(kTotalKilobytes / probes::cpu_count(), kLeastKilobytes);
  // A machine with too little memory keeps the usual size, and any loss is counted.
  (void)files.write("buffer_size_kb", std::to_string(each));
}

}  // namespace utracefs::cli
