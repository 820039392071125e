#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "probes/base/result.h"

namespace utracefs::fs {

/// A decimal number, with at most a newline after it.
Result<std::uint64_t> parse_file_number(std::string_view text);
/// The same, if it is 0 or 1.
Result<bool> parse_switch(std::string_view text);
inline std::string switch_text(bool on) { return on ? "1\n" : "0\n"; }

}  // namespace utracefs::fs
