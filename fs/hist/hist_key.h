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

/// The result points into `words`.
HistTable::Key encode_key(std::span<const Expression> parts, const Evaluation& on, KeyWords& words);
/// The result points into `key`.
KeyParts decode_key(std::span<const Expression> parts, HistTable::Key key);

}  // namespace utracefs::fs
