#pragma once

namespace utracefs::agent {

/// Names a descriptor, by its number, that holds a new program back before its constructors.
///
/// Once the agent has joined, it writes a byte there if it can, and reads one. With a byte the
/// program goes on; at the end of the file it exits with kNeverReleased. The descriptor is closed
/// and the number is struck out, so that no later program is held.
inline constexpr char kHoldVariable[] = "UTRACEFS_HOLD";
inline constexpr int kNeverReleased = 125;

}  // namespace utracefs::agent
