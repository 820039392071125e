#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace utracefs::probes {

/// The type of a value that a probe names in the terms of the source.
struct ValueType {
  enum class Kind : std::uint8_t { kSigned, kUnsigned, kPointer, kFloat, kText };
  using Enumerator = std::pair<std::uint64_t, std::string>;

  Kind kind = Kind::kPointer;
  std::uint8_t size = 8;   ///< Of one item, in bytes. Text has none.
  std::uint8_t count = 0;  ///< Of an array's items; 0 if it is no array.
  /// Of an enumeration. The values are cut to `size`, and the names are untrusted text.
  std::vector<Enumerator> enumerators = {};

  bool is_integer() const { return count == 0 && kind != Kind::kFloat && kind != Kind::kText; }
  /// What the type of such a number starts with in a definition.
  char letter() const { return "suxf"[static_cast<int>(kind)]; }

  friend bool operator==(const ValueType&, const ValueType&) = default;
};

}  // namespace utracefs::probes
