#pragma once

#include <bit>
#include <string_view>

#include "probes/base/address.h"

namespace utracefs::probes {

/// How to divert the instruction at `site` to a trampoline.
///
/// The trampoline runs the instructions from `site` up to `resume()` out of line. The patch, a
/// jump, goes `skipped` bytes into them, after pushes that the trampoline undoes. It may reach
/// past `resume()`, into dead padding.
///
/// Other sites among those instructions are its *guests*. They have no jump of their own: the
/// trampoline calls the agent for each, as it comes to it.
struct PatchPlan {
  std::uint64_t guests = 0;  ///< A bit for each one's distance from `site`.
  ImageAddress site;
  std::int16_t relay_offset = 0;  ///< From the patch to a relay in dead padding; 0 for none.
  std::uint8_t skipped = 0;
  std::uint8_t pushes = 0;  ///< How many words the skipped instructions push.
  std::uint8_t length = 0;  ///< Of all the instructions that run out of line.
  /// Nonzero if the patch covers several instructions, so that no thread may run while it goes in.
  std::uint8_t several = 0;

  static constexpr std::uint64_t kJumpSize = 5;
  static constexpr std::uint64_t kShortJumpSize = 2;
  static constexpr std::uint64_t kCacheLine = 64;

  ImageAddress resume() const { return site + length; }
  Range<ImageAddress> patch() const {
    return {site + skipped, site + skipped + (relay_offset != 0 ? kShortJumpSize : kJumpSize)};
  }
  Range<ImageAddress> relay() const {
    const ImageAddress begin = patch().begin + static_cast<std::uint64_t>(relay_offset);
    return {begin, begin + (relay_offset != 0 ? kJumpSize : 0)};
  }
  /// If so, no thread may run while it goes in or comes out. A patch never straddles a page.
  bool straddles_line() const {
    return patch().begin.value / kCacheLine != (patch().end.value - 1) / kCacheLine;
  }
  /// Calls `visit` with `site`, and then with each guest in order.
  template <typename Visit>
  void for_each_site(Visit visit) const {
    visit(site);
    for (std::uint64_t rest = guests; rest != 0; rest &= rest - 1) {
      visit(site + static_cast<std::uint64_t>(std::countr_zero(rest)));
    }
  }
  bool needs_pause() const { return several != 0 || straddles_line(); }
  /// One word: "jump", "relay", "push+jump", "push+relay", "multi" or "shared".
  std::string_view kind() const {
    if (guests != 0) return "shared";
    if (several != 0) return "multi";
    if (pushes != 0) return relay_offset != 0 ? "push+relay" : "push+jump";
    return relay_offset != 0 ? "relay" : "jump";
  }
};

}  // namespace utracefs::probes
