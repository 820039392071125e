#pragma once

#include <optional>
#include <span>

#include "probes/dwarf/frame.h"

namespace utracefs::probes::dwarf {

struct EvaluationContext {
  bool after_moves = false;  ///< See Piece.
  bool has_frame_base = true;
  /// What the stack starts with: for a member, the address of its object.
  std::optional<Formula> object = {};
};

/// Turns a location expression, as libdw has decoded it, into at least one piece. `attribute` holds
/// it, or is null for one of the call frame information.
Storage evaluate(const Frame& frame, Dwarf_Attribute* attribute, std::span<const Dwarf_Op> ops,
                 const EvaluationContext& context);

}  // namespace utracefs::probes::dwarf
