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

std::string key_text(const FieldValue& key) {
  if (const auto* text = std::get_if<std::string>(&key)) return displayable(*text);
  if (const auto* number = std::get_if<std::uint64_t>(&key)) return std::to_string(*number);
  if (const auto* number = std::get_if<std::int64_t>(&key)) return std::to_string(*number);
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

std::string profile_table(const std::vector<FunctionProfile>& functions, std::size_t most) {
  constexpr std::string_view kRow = "{:>11} {:>9} {:>9} {:>6} {:>9} {:>9} {:>9}  {}{}\n";
  std::uint64_t all_self = 0;
  bool has_one_module = true;
  for (const FunctionProfile& row : functions) {
    all_self += row.self;
    has_one_module &= row.function.module == functions.front().function.module;
  }
  std::string text =
      fmt::format(kRow, "CALLS", "TOTAL", "SELF", "SELF%", "MEDIAN", "P99", "MAX", "FUNCTION", "");
  for (const FunctionProfile& row : std::span(functions).first(std::min(most, functions.size()))) {
    text += fmt::format(
        kRow, row.calls, duration_text(row.total), duration_text(row.self),
        fmt::format("{:.1f}", percentage(row.self, all_self)), duration_text(row.median),
        duration_text(row.p99), duration_text(row.longest),
        has_one_module ? displayable(row.function.name) : name_with_module(row.function),
        row.dropped ? "  # dropped" : "");
  }
  return text;
}

std::string dropped_list(const std::vector<UntracedFunction>& dropped) {
  if (dropped.empty()) return {};
  constexpr std::size_t kLineWidth = 100;
  std::string text =
      "# Dropped to keep the overhead budget, after this many calls. Their later time is their "
      "callers'.";
  std::size_t used = kLineWidth;
  for (const UntracedFunction& row : dropped) {
    const std::string item = fmt::format("  {} ({})", displayable(row.function.name), row.calls);
    if (used + item.size() > kLineWidth) {
      text += "\n#";
      used = 1;
    }
    text += item;
    used += item.size();
  }
  return text + '\n';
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
