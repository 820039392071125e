#include "fs/function/profile_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "fs/output/graph_printer.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

/// The indexes of the rows that have `calls`, by descending `weight`.
template <typename Calls, typename Weight>
std::vector<std::size_t> ranked_rows(const ProfileSums& sums, Calls calls, Weight weight) {
  std::vector<std::size_t> order;
  for (std::size_t row = 0; row < sums.rows.size(); ++row) {
    if (calls(row) != 0) order.push_back(row);
  }
  std::ranges::stable_sort(order, std::greater(), weight);
  return order;
}

}  // namespace

std::string profile_function_lines(const ProfileSums& sums,
                                   const std::unordered_set<std::uint64_t>& dropped) {
  const auto times = sums.tree.function_times(sums.rows.size());
  std::string text = "# MODULE\tSYMBOL\tNAME\tCALLS\tTOTAL\tSELF\tP50\tP99\tMAX\tSTATE\tCPU\n";
  const auto cpu_time = [&](std::size_t row) {
    const auto place = sums.samples.functions.find(sums.rows[row].function->address);
    return place != sums.samples.functions.end() ? place->second.time : 0;
  };
  for (const std::size_t index : ranked_rows(
           sums, [&](std::size_t row) { return sums.rows[row].calls + cpu_time(row); },
           [&](std::size_t row) { return times[row].self; })) {
    const ProfileSums::Row& row = sums.rows[index];
    text += fmt::format("{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\n", row.function->columns(), row.calls,
                        times[index].total, times[index].self, row.durations.percentile(50),
                        row.durations.percentile(99), row.durations.longest(),
                        dropped.contains(row.function->address) ? "dropped" : "traced",
                        cpu_time(index));
  }
  return text;
}

std::string profile_path_lines(const ProfileSums& sums) {
  const std::vector<std::uint64_t> totals = sums.tree.totals();
  std::vector<std::string> names(sums.rows.size());
  std::string text = "# ID\tPARENT\tMODULE\tSYMBOL\tNAME\tCALLS\tTOTAL\tSELF\n";
  for (std::size_t id = 1; id < totals.size(); ++id) {
    const CallTree::Path& path = sums.tree.paths()[id];
    std::string& name = names[path.function];
    if (name.empty()) name = sums.rows[path.function].function->columns();
    text += fmt::format("{}\t{}\t{}\t{}\t{}\t{}\n", id, path.parent, name, path.calls, totals[id],
                        path.self);
  }
  return text;
}

std::string profile_sample_lines(const ProfileSums& sums) {
  auto others = sums.samples.functions;
  for (const ProfileSums::Row& row : sums.rows) others.erase(row.function->address);
  std::vector<ProfileSums::Samples::Place> places;
  places.reserve(others.size());
  for (auto& [address, place] : others) places.push_back(std::move(place));
  std::ranges::sort(places, std::greater(), &ProfileSums::Samples::Place::time);
  std::string text = "# MODULE\tSYMBOL\tNAME\tCPU\n";
  for (const auto& [module, symbol, time] : places) {
    const Function function{0, module, {FunctionName(symbol)}};
    text += fmt::format("{}\t{}\n", function.columns(), time);
  }
  return text;
}

std::string profile_count_lines(const ProfileSums& sums) {
  std::uint64_t calls = 0;
  for (const ProfileSums::Row& row : sums.rows) calls += row.calls;
  const ProfileSums::Counts& counts = sums.counts;
  return fmt::format(
      "functions {}\ncalls {}\npaths {}\nunwound {}\nunfinished {}\nunfollowed {}\nin_flight {}\n"
      "lost {}\ntruncated {}\nsamples {}\ncpu_time {}\nuser_time {}\nunsampled_threads {}\n",
      sums.rows.size(), calls, sums.tree.paths().size() - 1, counts.unwound, counts.unfinished,
      counts.unfollowed, counts.in_flight, counts.lost, counts.truncated, sums.samples.count,
      sums.samples.cpu_time, sums.samples.user_time, sums.samples.unsampled_threads);
}

std::string trace_stat_lines(const ProfileSums& sums, std::uint32_t cpu, std::uint64_t threshold) {
  const auto on_cpu = [&](std::size_t row) {
    const auto& by_cpu = sums.rows[row].by_cpu;
    return cpu < by_cpu.size() ? by_cpu[cpu] : ProfileSums::OnCpu();
  };
  std::string text =
      "  Function                               Hit    Time            Avg             s^2\n"
      "  --------                               ---    ----            ---             ---\n";
  for (const std::size_t row : ranked_rows(
           sums, [&](std::size_t index) { return on_cpu(index).calls; },
           [&](std::size_t index) { return on_cpu(index).time; })) {
    const auto [calls, time, squares] = on_cpu(row);
    if (time / calls < threshold) continue;
    // The sample variance. It is in square microseconds, and is printed as if it were a time.
    const auto count = static_cast<double>(calls);
    const double spread = squares - static_cast<double>(time) * static_cast<double>(time) / count;
    const double variance = calls > 1 ? std::clamp(spread / (count - 1) / 1000, 0.0, 1e19) : 0;
    text += fmt::format("  {:<30.30}  {:10}    {}    {}    {}\n",
                        printable(sums.rows[row].function->names[0].symbol), calls,
                        graph_duration(time), graph_duration(time / calls),
                        graph_duration(static_cast<std::uint64_t>(variance)));
  }
  return text;
}

}  // namespace utracefs::fs
