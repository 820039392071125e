#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace utracefs::fs {

/// A character that a terminal or an editor does not show, or shows like another.
struct HiddenBytes {
  std::size_t offset = 0;
  std::size_t size = 0;
  std::string_view name;  ///< With its article: "a byte-order mark".
};

/// The first such character in `text`. Ordinary white space and letters of any script are none.
std::optional<HiddenBytes> find_hidden_bytes(std::string_view text);

}  // namespace utracefs::fs
