#pragma once

#include <optional>

#include "probes/arch/source.h"
#include "probes/dwarf/site.h"
#include "probes/dwarf/storage.h"

namespace utracefs::probes::dwarf {

/// The registers and the stack at one site, as formulas. Errors are as from unavailable().
///
/// Debug information may describe the state a few instructions on: after the prologue, for a site
/// at a function's entry. Frame then follows those instructions back.
class Frame {
 public:
  Frame(DebugFiles& files, const Site& site);

  /// Follows the variable's location list.
  Storage storage_of(const Die& variable) const;
  /// At most 64 `bits`, from bit `offset`. Those above them mean nothing.
  Result<Formula> read(const Storage& storage, std::uint64_t offset, unsigned bits) const;
  Result<Formula> address_of(const Storage& storage, std::uint64_t offset) const;

  // For location expressions:
  Result<Formula> load(const Formula& address, unsigned size) const;
  Result<Formula> in_register(std::uint64_t number, bool after_moves, std::uint64_t offset = 0,
                              unsigned bits = 64) const;
  Result<Formula> frame_base() const;
  Result<Formula> canonical_frame_address() const;
  /// Whether registers still hold what they did when the function was called.
  bool is_at_entry() const { return is_at_entry_; }
  bool is_loaded(ImageAddress address) const;

 private:
  Storage constant_storage(Dwarf_Attribute value) const;
  Result<Formula> read_piece(const Piece& piece, std::uint64_t offset, unsigned bits) const;

  DebugFiles& files_;
  const Site& site_;
  bool is_at_entry_ = false;
  bool is_in_prologue_ = false;  ///< Past its first instruction.
  std::optional<Moves> moves_;
};

}  // namespace utracefs::probes::dwarf
