#include "daemon/words.h"

#include <algorithm>

namespace utracefs::cli {

Words split(std::string_view text, std::string_view separators) {
  Words pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find_first_of(separators));
    if (!piece.empty()) pieces.emplace_back(piece);
    text.remove_prefix(std::min(text.size(), piece.size() + 1));
  }
  return pieces;
}

}  // namespace utracefs::cli
