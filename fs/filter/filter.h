#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fs/filter/hit_fields.h"
#include "fs/filter/predicate_parser.h"

namespace utracefs::fs {

/// How deep a filter's parentheses may nest.
inline constexpr std::size_t kMaxFilterNesting = 256;

/// A condition on records, compiled so that each predicate is tried at most once, with no stack.
class Filter {
 public:
  /// An error has Linux's errno, text and column. Where Linux has no text, it has none either.
  static Result<Filter> parse(std::string_view text, const FilterScope& scope);

  /// A filter that was not parsed from anything matches every record.
  bool matches(const Record& record) const;
  bool empty() const { return steps_.empty(); }
  /// The same condition for a target, which can compare integers and leaves the rest to this.
  probes::Sieve::Condition tests(const HitFields& fields) const;

 private:
  class Compiler;

  struct Step {
    Predicate predicate;
    /// The step to go on with if it fails, and if it holds. Always a later one; just past the last
    /// step is a match, and anything beyond that is not.
    std::array<std::size_t, 2> next{};
  };

  std::vector<Step> steps_;
};

}  // namespace utracefs::fs
