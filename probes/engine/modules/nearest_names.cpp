#include "probes/engine/modules/nearest_names.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>

namespace utracefs::probes {
namespace {

constexpr std::size_t kMostNames = 3;
/// Longer names are only searched for, since comparing takes the product of two lengths.
constexpr std::size_t kLongestCompared = 256;

bool same_letter(char a, char b) {
  return std::tolower(static_cast<unsigned char>(a)) == std::tolower(static_cast<unsigned char>(b));
}

/// How many letters must be added, dropped, changed or swapped with a neighbour, ignoring case.
/// Any result above `limit` only says that it is more.
std::size_t edit_distance(std::string_view a, std::string_view b, std::size_t limit) {
  if (std::max(a.size(), b.size()) - std::min(a.size(), b.size()) > limit ||
      a.size() > kLongestCompared) {
    return limit + 1;
  }
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> last(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(last);
    last.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t change = same_letter(a[i - 1], b[j - 1]) ? 0 : 1;
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
    if (std::ranges::min(row) > limit) return limit + 1;
  }
  return row.back();
}

}  // namespace

std::vector<std::string> nearest_names(std::string_view wanted,
                                       std::span<const std::string_view> names) {
  const std::size_t limit = std::clamp<std::size_t>(wanted.size() / 4, 1, 3);
  std::set<std::pair<std::size_t, std::string_view>> best;
  for (const std::string_view name : names) {
    if (const std::size_t distance = edit_distance(wanted, name, limit); distance <= limit) {
      best.emplace(distance, name);
    } else if (wanted.size() > 2 && name.find(wanted) != std::string_view::npos) {
      best.emplace(limit + name.size(), name);
    }
    if (best.size() > kMostNames) best.erase(std::prev(best.end()));
  }
  std::vector<std::string> nearest;
  nearest.reserve(best.size());
  for (const auto& [distance, name] : best) nearest.emplace_back(name);
  return nearest;
}

}  // namespace utracefs::probes
