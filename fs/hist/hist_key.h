#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "fs/hist/expression.h"
#include "fs/hist/hist_table.h"
#include "fs/synthetic/synthetic_command.h"

/// A key as a HistTable has it: one word for a number; for a string or a stack, its length in bytes
/// and then those bytes, padded with zeros.
namespace utracefs::fs {

inline constexpr std::size_t kMaxHistKeys = 3;

using KeyWords =
    std::array<std::uint64_t, kMaxHistKeys * (1 + (kStringRoom / sizeof(std::uint64_t)))>;
using KeyParts = std::array<FieldValue, kMaxHistKeys>;

/// The bytes that Linux sets aside for this part of a key. A string leaves one for its NUL.
std::size_t key_room(const Expression& part);

/// Writes a part that is no number, and returns its end.
std::uint64_t* encode_bytes(const Expression& part, const Evaluation& on, std::uint64_t* to);

/// The result points into `words`.
inline HistTable::Key encode_key(std::span<const Expression> parts, const Evaluation& on,
                                 KeyWords& words) {
  std::uint64_t* next = words.data();
  for (const Expression& part : parts) {
    if (part.type == Expression::Type::kNumber) {
      *next++ = part.number(on);
    } else {
      next = encode_bytes(part, on, next);
    }
  }
  return {words.data(), next};
}

/// The result points into `key`.
KeyParts decode_key(std::span<const Expression> parts, HistTable::Key key);

}  // namespace utracefs::fs
