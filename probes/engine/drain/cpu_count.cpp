#include <sys/sysinfo.h>

#include <algorithm>

#include "probes/hit.h"

namespace utracefs::probes {

std::uint32_t cpu_count() {
  static const auto count = static_cast<std::uint32_t>(std::max(get_nprocs_conf(), 1));
  return count;
}

}  // namespace utracefs::probes
