#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace utracefs::probes {

/// A variable and the way to a part of it, such as `req->user->tags[2]`.
struct Expression {
  struct Access {
    enum class Kind : std::uint8_t { kMember, kArrow, kIndex };
    Kind kind = Kind::kMember;
    std::string member;
    std::uint64_t index = 0;
  };

  static constexpr std::size_t kMaxAccesses = 16;

  std::string variable;  ///< A name, perhaps with `::` in it; or `$retval`, or `$argN`.
  std::vector<Access> accesses;

  /// What to call its field: the last member, or the variable without its scope.
  std::string field_name() const;
};

/// An error's column counts from `text`.
Result<Expression> parse_expression(std::string_view text);

}  // namespace utracefs::probes
