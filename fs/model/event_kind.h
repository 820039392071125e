#pragma once

#include <cstdint>

namespace utracefs::fs {

enum class EventKind : std::uint8_t {
  kBuiltin,  ///< In the group `ftrace`. Always on, and in no list of events.
  kKprobe,
  kUprobe,
  kFprobe,
  kSynthetic,
  kKernel,  ///< A static event of the kernel. It is no ProbeEvent.
};

}  // namespace utracefs::fs
