#pragma once

#include <cstdint>
#include <optional>

#include "fs/model/format.h"
#include "probes/sieve.h"

namespace utracefs::fs {

/// Says where a target finds the fields of an event whose records end in a copy of a hit's data.
struct HitFields {
  static probes::Sieve::Value cpu() { return {.is_cpu = true}; }

  /// Empty unless it is one of the probe's arguments, and a number.
  std::optional<probes::Sieve::Value> find(const Field& field) const {
    if (field.kind != Field::Kind::kNumber || field.offset < data_offset) return std::nullopt;
    return probes::Sieve::Value{static_cast<std::uint16_t>(field.offset - data_offset),
                                static_cast<std::uint8_t>(field.size), field.is_signed};
  }

  std::uint32_t data_offset = 0;  ///< In a record.
};

}  // namespace utracefs::fs
