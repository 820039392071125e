#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

/// Sets of CPUs in hex, with a comma after each 32, as in `tracing_cpumask`.
namespace utracefs::fs {

/// A 0 or a 1 for each CPU.
using CpuMask = std::vector<std::uint8_t>;

/// Fails with EOVERFLOW if it names a CPU past `cpus`.
Result<CpuMask> parse_cpu_mask(std::string_view text, std::size_t cpus);
std::string cpu_mask_text(const CpuMask& mask);

}  // namespace utracefs::fs
