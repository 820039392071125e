#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace utracefs::probes {

/// Up to three of `names` that `wanted` may be a misspelling of, the likeliest first: those that
/// differ by a few letters, and then those that contain it.
std::vector<std::string> nearest_names(std::string_view wanted,
                                       std::span<const std::string_view> names);

}  // namespace utracefs::probes
