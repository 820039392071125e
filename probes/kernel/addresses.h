#pragma once

#include <cstdint>

/// Who has which part of the SymbolMap.
namespace utracefs::probes::kernel {

/// The binaries that get uprobes start here, where neither a process nor the kernel has anything.
inline constexpr std::uint64_t kFirstBinaryAddress = std::uint64_t{1} << 62;
/// From here, each address has a name that stands for no code; see KernelEngine::set_labels.
inline constexpr std::uint64_t kFirstLabelAddress = std::uint64_t{3} << 61;

constexpr bool is_agents_address(std::uint64_t address) { return address < kFirstBinaryAddress; }
constexpr bool is_kernel_address(std::uint64_t address) { return address >> 63 != 0; }

}  // namespace utracefs::probes::kernel
