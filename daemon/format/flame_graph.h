#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "daemon/format/call_tree.h"

namespace utracefs::cli {

/// A browser gets slow with more frames than this, so the narrowest are left out.
inline constexpr std::size_t kMaxFlameFrames = 20'000;

/// An SVG document that needs no other file. Without its script it is still a whole picture.
std::string flame_graph(const CallTree& tree, std::string_view title);

}  // namespace utracefs::cli
