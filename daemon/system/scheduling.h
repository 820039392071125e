#pragma once

namespace utracefs::cli {

/// Asks Linux 6.12 and later to run this thread sooner when it wakes on a busy machine. Its share
/// of the CPU stays the same, and the threads that it starts are not affected.
void ask_for_short_time_slices();

}  // namespace utracefs::cli
