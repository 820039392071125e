#pragma once

#include <cstdint>
#include <span>

namespace utracefs::probes {

/// Whether the instruction that `code` starts with stores to memory that it names, or takes its
/// address.
bool may_change_its_operand(std::span<const std::uint8_t> code);

}  // namespace utracefs::probes
