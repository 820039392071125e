#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <span>

#include "probes/arch/registers.h"

namespace utracefs::probes {

struct StackCopy {
  std::uint64_t address = 0;
  std::span<const std::uint8_t> bytes;

  std::optional<std::uint64_t> word_at(std::uint64_t wanted) const;
};

/// All that a DWARF expression in call frame information can refer to.
struct FrameContext {
  const UnwindRegisters& registers;
  const StackCopy& stack;
  std::uint64_t frame_address = 0;
};

/// What `expression` computes; nothing if it is malformed, branches, or reads outside the copy.
std::optional<std::uint64_t> evaluate_value(std::span<const Dwarf_Op> expression,
                                            const FrameContext& context);

/// What is in the place that `expression` describes.
std::optional<std::uint64_t> evaluate_location(std::span<const Dwarf_Op> expression,
                                               const FrameContext& context);

}  // namespace utracefs::probes
