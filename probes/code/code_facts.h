#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "probes/code/address_set.h"

namespace utracefs::probes {

/// Why a function must find its true return address on the stack.
enum class ReturnHazard : std::uint8_t {
  kNone,
  kUsesReturnAddress,
  kSwitchesStacks,
  kTailCallsHazard,
  kCalledByGeneratedCode,
};

/// Code from one symbol or unwind entry up to its end, or to the next.
struct Function {
  Range<ImageAddress> range;
  ReturnHazard return_hazard = ReturnHazard::kNone;
  /// Whether a return address is on top of the stack as it starts.
  bool called = true;
  bool jumps_indirectly = false;
  /// Whether control may enter it at places that analysis did not find.
  bool has_hidden_entries = false;
};

/// Bytes that must be neither patched nor moved.
struct Exclusion {
  Range<ImageAddress> range;
  std::string_view reason;  ///< Static text that completes "cannot be probed: ".
};

/// The element of `sorted`, whose ranges are disjoint, that overlaps `range`; or null.
template <typename Elements>
auto* find_overlap(Elements& sorted, Range<ImageAddress> range) {
  // Sites are planned in order, so the answer is seldom far from the last one.
  constexpr std::size_t kNear = 8;
  thread_local std::size_t last = 0;
  const auto end_of = [](const auto& element) { return element.range.end; };
  std::span part(sorted);
  if (last >= kNear && last + kNear < part.size() && end_of(part[last - kNear]) <= range.begin &&
      range.begin < end_of(part[last + kNear])) {
    part = part.subspan(last - kNear, 2 * kNear);
  }
  last = std::to_address(std::ranges::upper_bound(part, range.begin, {}, end_of)) - sorted.data();
  const auto found = sorted.begin() + static_cast<std::ptrdiff_t>(last);
  return found != sorted.end() && found->range.begin < range.end ? &*found : nullptr;
}

/// The findings of analysis. Each list is in address order, without overlaps.
struct CodeFacts {
  explicit CodeFacts(Range<ImageAddress> code) : extent(code), starts(code), entered(code) {}

  const Function* function_at(ImageAddress address) const {
    return find_overlap(functions, {address, address + 1});
  }
  Function* function_at(ImageAddress address) {
    return find_overlap(functions, {address, address + 1});
  }

  struct Padding {
    Range<ImageAddress> range;
  };

  Range<ImageAddress> extent;
  AddressSet starts;   ///< Of instructions.
  AddressSet entered;  ///< Whatever control may reach other than from the instruction before.
  std::vector<Function> functions;
  std::vector<Padding> padding;  ///< Never run and never read.
  std::vector<Exclusion> exclusions;
};

}  // namespace utracefs::probes
