#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace utracefs::cli {

using Words = std::vector<std::string>;

/// The pieces of `text` between any of the `separators`, without the empty ones.
Words split(std::string_view text, std::string_view separators);

}  // namespace utracefs::cli
