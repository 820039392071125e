#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "probes/dwarf/die.h"
#include "probes/dwarf/formula.h"

namespace utracefs::probes::dwarf {

/// Where some bits of a variable are.
struct Piece {
  enum class Kind : std::uint8_t {
    kMissing,   ///< For the reason `why`.
    kMemory,    ///< At `formula`.
    kComputed,  ///< They are `formula`.
    kRegister,  ///< In the register whose DWARF number is `number`.
    kBytes,     ///< They are `bytes`.
    kPointsTo,  ///< A pointer that is gone, to byte `number` of the variable `target`.
  };
  static constexpr std::uint64_t kWhole = std::uint64_t{1} << 62;
  static constexpr std::string_view kOptimizedOut = "is optimized out";

  Kind kind = Kind::kMissing;
  Formula formula = {};
  std::uint64_t number = 0;
  std::uint64_t bits = kWhole;
  /// Whether the register is meant as it will be after Frame's Moves.
  bool after_moves = false;
  std::vector<std::uint8_t> bytes = {};
  Die target = {};
  std::string why{kOptimizedOut};  ///< It follows the variable's name.

  static Piece missing(std::string_view why) {
    Piece piece;
    piece.why = why;
    return piece;
  }
};

/// Where a variable is: its pieces, from its lowest bit up.
using Storage = std::vector<Piece>;

/// The refusal of a variable. Its message is to follow the variable's name.
inline Error unavailable(std::string_view why) { return {EINVAL, std::string(why)}; }

}  // namespace utracefs::probes::dwarf
