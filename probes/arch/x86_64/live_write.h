#pragma once

#include <cstdint>

namespace utracefs::probes {

/// What a running thread can see of a write to its code, of 8 bytes in one cache line, that is made
/// through /proc/PID/mem or ptrace. The kernel's memcpy makes it, and differs by processor.
enum class LiveWrite : std::uint8_t {
  kWhole,  ///< It is one store.
  kTears,  ///< It is a `rep movsb`, which a thread on the core's other half can see byte by byte.
};

/// UTRACEFS_LIVE_WRITE=tears in the environment makes it that on any processor.
LiveWrite live_write_here();

}  // namespace utracefs::probes
