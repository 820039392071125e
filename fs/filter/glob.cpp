#include "fs/filter/glob.h"

#include <cstddef>

namespace utracefs::fs {
namespace {

/// One element of a pattern, tried against one byte.
struct GlobElement {
  std::size_t length;
  bool matches;
};

bool class_contains(std::string_view members, unsigned char byte) {
  while (!members.empty()) {
    const bool is_range = members.size() >= 3 && members[1] == '-';
    const auto low = static_cast<unsigned char>(members[0]);
    const auto high = static_cast<unsigned char>(members[is_range ? 2 : 0]);
    if (low <= byte && byte <= high) return true;
    members.remove_prefix(is_range ? 3 : 1);
  }
  return false;
}

GlobElement try_element(std::string_view pattern, char byte) {
  if (pattern.empty()) return {0, false};
  if (pattern[0] == '?') return {1, true};
  if (pattern[0] == '\\') return {2, pattern.size() > 1 && pattern[1] == byte};
  if (pattern[0] == '[') {
    const bool negated = pattern.starts_with("[!");
    const std::size_t first = negated ? 2 : 1;
    // A `]` in first place is a member, and a `[` that is never closed is an ordinary byte.
    if (const std::size_t close = pattern.find(']', first + 1); close != std::string_view::npos) {
      const std::string_view members = pattern.substr(first, close - first);
      return {close + 1, class_contains(members, static_cast<unsigned char>(byte)) != negated};
    }
  }
  return {1, pattern[0] == byte};
}

}  // namespace

bool glob_matches(std::string_view pattern, std::string_view text) {
  // Only the latest `*` ever needs to take more, so the cost is at most the product of the sizes.
  bool can_retry = false;
  std::string_view retry_pattern;
  std::string_view retry_text;
  while (!text.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      can_retry = true;
      retry_pattern = pattern;
      retry_text = text;
    } else if (const GlobElement element = try_element(pattern, text[0]); element.matches) {
      pattern.remove_prefix(element.length);
      text.remove_prefix(1);
    } else if (can_retry) {
      retry_text.remove_prefix(1);
      pattern = retry_pattern;
      text = retry_text;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

}  // namespace utracefs::fs
