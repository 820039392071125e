#pragma once

#include <cstdint>
#include <string_view>

#include "daemon/session/tracefs.h"

namespace utracefs::cli {

/// Reports "COUNT NOUNS: what", unless the count is 0.
void report_count(std::uint64_t count, std::string_view noun, std::string_view what);

/// Tells the user of every hit, record and process that the mount has counted as lost.
Result<void> report_losses(Tracefs& files);

/// Makes the buffer large enough for a burst. It takes memory only as it fills.
void enlarge_buffer(Tracefs& files);

}  // namespace utracefs::cli
