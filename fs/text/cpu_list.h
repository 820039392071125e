#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "fs/text/cpu_mask.h"

namespace utracefs::fs {

/// Reads a list such as `0,4-7`, `all`, `2-N` or `0-15:2/4`.
std::optional<CpuMask> parse_cpu_list(std::string_view text, std::uint32_t cpu_count);

}  // namespace utracefs::fs
