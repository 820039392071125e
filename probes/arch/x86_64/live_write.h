#pragma once

#include <cstdint>

namespace utracefs::probes {

/// What a running thread can see of a write to its code, of 8 bytes in one cache line, that is made
/// through /proc/PID/mem. The kernel's memcpy makes it, and differs by processor.
enum class LiveWrite : std::uint8_t {
  kWhole,     ///< It is one store.
  kUnproven,  ///< It is a `rep movsb`, which has not been seen to tear on this make.
  kTears,     ///< It is one that a thread on the core's other half sees byte by byte.
};

/// UTRACEFS_LIVE_WRITE=tears in the environment makes it that on any processor.
LiveWrite live_write_here();

}  // namespace utracefs::probes
