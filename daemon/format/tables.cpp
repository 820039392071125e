#include "daemon/format/tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "daemon/format/text.h"

namespace utracefs::cli {
namespace {

constexpr int kBarWidth = 30;
/// One long key is not to push all other rows apart.
constexpr std::size_t kWidestKeyColumn = 48;

std::string name_with_module(const FunctionName& function) {
  return displayable(function.module + ':' + function.name);
}

std::string_view remark_on(const FunctionProfile& row) {
  if (row.dropped) return "  # dropped";
  return row.calls == 0 ? "  # in flight" : "";
}

/// A comment, and then the items on as many further lines of it as they need.
std::string comment_with(std::string text, const std::vector<std::string>& items) {
  constexpr std::size_t kLineWidth = 100;
  std::size_t used = kLineWidth;
  for (const std::string& item : items) {
    if (used + 2 + item.size() > kLineWidth) {
      text += "\n#";
      used = 1;
    }
    text += "  " + item;
    used += 2 + item.size();
  }
  return text + '\n';
}

std::string key_text(const FieldValue& key) {
  if (const auto* text = std::get_if<std::string>(&key)) return displayable(*text);
  if (const auto* number = std::get_if<std::uint64_t>(&key)) return std::to_string(*number);
  if (const auto* number = std::get_if<std::int64_t>(&key)) return std::to_string(*number);
  if (const auto* number = std::get_if<double>(&key)) return fmt::to_string(*number);
  return "(fault)";
}

std::vector<std::size_t> key_widths(const HistogramTable& table) {
  std::vector<std::size_t> widths;
  widths.reserve(table.keys.size());
  for (const std::string& key : table.keys) widths.push_back(key.size());
  for (const HistogramRow& row : table.rows) {
    for (std::size_t index = 0; index < row.keys.size(); ++index) {
      const std::size_t width = std::min(key_text(row.keys[index]).size(), kWidestKeyColumn);
      widths.at(index) = std::max(widths.at(index), width);
    }
  }
  return widths;
}

}  // namespace

std::string function_list(const std::vector<ListedFunction>& functions) {
  std::string text;
  for (const ListedFunction& row : functions) {
    text += name_with_module(row.function);
    if (row.state != "ok") text += fmt::format("  # {}: {}", row.state, displayable(row.reason));
    text += '\n';
  }
  return text;
}

std::string profile_table(const Profile& profile, std::size_t most) {
  const std::vector<FunctionProfile>& functions = profile.functions;
  const auto cpu_column = [&](std::string_view text) {
    return profile.cpu_time != 0 ? fmt::format("{:>5} ", text) : "";
  };
  constexpr std::string_view kRow = "{:>11} {:>9} {}{:>9} {:>6} {:>9} {:>9} {:>9}  {}{}\n";
  constexpr std::string_view kSplit = "{:>9} {:>9} {:>9} ";
  const std::string split_titles = !functions.empty() && functions.front().off_cpu
                                       ? fmt::format(kSplit, "RUNNING", "RUNNABLE", "BLOCKED")
                                       : "";
  std::uint64_t all_self = 0;
  bool has_one_module = true;
  for (const FunctionProfile& row : functions) {
    all_self += row.self;
    has_one_module &= row.function.module == functions.front().function.module;
  }
  std::string text =
      cpu_column("CPU%") + fmt::format(kRow, "CALLS", "TOTAL", split_titles, "SELF", "SELF%",
                                       "MEDIAN", "P99", "MAX", "FUNCTION", "");
  for (const FunctionProfile& row : std::span(functions).first(std::min(most, functions.size()))) {
    const std::string split = row.off_cpu ? fmt::format(kSplit, duration_text(row.running()),
                                                        duration_text(row.off_cpu->runnable),
                                                        duration_text(row.off_cpu->blocked))
                                          : "";
    text += cpu_column(fmt::format("{:.1f}", percentage(row.cpu, profile.cpu_time)));
    text += fmt::format(
        kRow, row.calls, duration_text(row.total), split, duration_text(row.self),
        fmt::format("{:.1f}", percentage(row.self, all_self)), duration_text(row.median),
        duration_text(row.p99), duration_text(row.longest),
        has_one_module ? displayable(row.function.name) : name_with_module(row.function),
        remark_on(row));
  }
  return text;
}

std::string cpu_summary(const Profile& profile) {
  if (profile.cpu_time == 0) return {};
  std::vector<std::string> items;
  const auto add = [&](std::string_view name, std::uint64_t time) {
    items.push_back(fmt::format("{} {:.1f}%", name, percentage(time, profile.cpu_time)));
  };
  std::uint64_t chosen = 0;
  std::uint64_t named = 0;
  for (const FunctionProfile& row : profile.functions) chosen += row.cpu;
  for (const FunctionProfile& row : profile.others) named += row.cpu;
  add("the kernel", profile.cpu_time - profile.user_time);
  add("probes and code without a symbol",
      profile.user_time - std::min(chosen + named, profile.user_time));
  constexpr std::size_t kMostOthers = 5;
  for (const FunctionProfile& row :
       std::span(profile.others).first(std::min(kMostOthers, profile.others.size()))) {
    add(row.function.module.empty() ? displayable(row.function.name)
                                    : name_with_module(row.function),
        row.cpu);
  }
  return comment_with(
      fmt::format("# CPU% is estimated from samples. Of {} of CPU time, these functions took "
                  "{:.1f}%. The rest has",
                  duration_text(profile.cpu_time), percentage(chosen, profile.cpu_time)),
      items);
}

std::string dropped_list(const std::vector<UntracedFunction>& dropped) {
  if (dropped.empty()) return {};
  std::vector<std::string> items;
  items.reserve(dropped.size());
  for (const UntracedFunction& row : dropped) {
    items.push_back(fmt::format("{} ({})", displayable(row.function.name), row.calls));
  }
  return comment_with(
      "# Dropped to keep the overhead budget, after this many calls. Their later time is their "
      "callers'.",
      items);
}

std::string bar_chart(const HistogramTable& table) {
  const std::vector<std::size_t> widths = key_widths(table);
  std::uint64_t all = 0;
  std::uint64_t largest = 0;
  for (const HistogramRow& row : table.rows) {
    all += row.count;
    largest = std::max(largest, row.count);
  }

  std::string text = fmt::format("# {}: {}\n", table.event, count_text(all, "hit"));
  for (std::size_t index = 0; index < widths.size(); ++index) {
    text += fmt::format("{:{}}  ", table.keys[index], widths[index]);
  }
  text += fmt::format("{:>10} {:>6}\n", "COUNT", "%");
  for (const HistogramRow& row : table.rows) {
    for (std::size_t index = 0; index < row.keys.size(); ++index) {
      text += fmt::format("{:{}}  ", key_text(row.keys[index]), widths[index]);
    }
    const double bar = std::ceil(percentage(row.count, largest) * kBarWidth / 100);
    text += fmt::format("{:>10} {:>6.1f}  {}\n", row.count, percentage(row.count, all),
                        std::string(static_cast<std::size_t>(bar), '#'));
    for (const std::string& frame : row.stack) text += " => " + displayable(frame) + '\n';
  }
  return text;
}

}  // namespace utracefs::cli
