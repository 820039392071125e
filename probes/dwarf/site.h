#pragma once

#include <string>
#include <vector>

#include "probes/dwarf/index.h"

namespace utracefs::probes::dwarf {

inline constexpr std::size_t kMaxSitesOfLocation = 16384;

/// An instruction that a location leads to, and which variables can be seen from there.
struct Site {
  ImageAddress address;
  /// Where the debug information is asked. It is the next instruction, if that starts a loop.
  ImageAddress described_at;
  /// From the function that holds the code inwards. Empty if nothing describes it.
  std::vector<Die> scopes = {};
  /// For a probe on a line, that line; else 0.
  std::uint32_t line = 0;
  bool starts_call = false;
  bool is_inlined = false;
  /// Whether it is a clone or an inlined copy, which need not take its arguments as the ABI says.
  bool is_copy = false;

  /// The function, or the inlined copy, whose variables it sees.
  Die owner() const {
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      if (scope->tag() != DW_TAG_lexical_block) return *scope;
    }
    return {};
  }
};

struct Sites {
  std::vector<Site> sites;  ///< In address order.
  /// What the user should know of copies that are not covered. Printable.
  std::vector<std::string> notes;
  /// See warn_of_unrolling.
  bool may_be_unrolled = false;
  std::vector<std::string> look_unrolled = {};

  /// Sorts the sites, and keeps the first at each address. Fails if there are too many.
  Result<void> settle();
};

/// The site at an address, which sees the variables of the function that its symbol names.
Result<Site> site_at(Index& index, ImageAddress address);

/// Where each call of the function starts. `file` may be empty. Without `index` only symbols are
/// searched. Fails with kUnknownSymbol or kAmbiguousSymbol.
Result<Sites> function_sites(const Image& image, Index* index, std::string_view name,
                             std::string_view file, const KeepGoing& keep_going);

/// Of the function that starts at `entry`.
std::size_t count_inlined_copies(Index& index, ImageAddress entry, const KeepGoing& keep_going);

/// Where each copy of a line starts.
Result<Sites> line_sites(Index& index, std::string_view file, std::uint32_t line,
                         const KeepGoing& keep_going);

/// `symbol+0xoffset`, or the bare address. Printable.
std::string name_address(const Image& image, ImageAddress address);

/// Some of `items`, with commas, and how many more there are.
std::string list_some(const std::vector<std::string>& items);

}  // namespace utracefs::probes::dwarf
