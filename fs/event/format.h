#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace utracefs::fs {

/// One line of an event's `format` file.
struct Field {
  enum class Kind : std::uint8_t {
    kNumber,
    kFixedString,    ///< `char[N]`, in place.
    kDynamicString,  ///< A `__data_loc` word: length << 16 | offset in the record.
    kArray,
  };

  std::string type;  ///< As Linux spells it: "u32", "unsigned long", "__data_loc char[]", "u8[3]".
  std::string name;
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  bool is_signed = false;
  Kind kind = Kind::kNumber;
};

/// The layout of an event's records.
struct EventFormat {
  /// The size of the `common_*` fields that start every record.
  static constexpr std::uint32_t kCommonSize = 8;
  static const std::vector<Field>& common_fields();

  std::vector<Field> fields;  ///< The event's own.
  std::string print_format;   ///< What follows "print fmt: ".

  /// One of the event's own fields or a common one, or null.
  const Field* find(std::string_view name) const;
};

/// A record in Linux's layout, with what is known of the hit that made it.
struct Record {
  std::span<const std::uint8_t> bytes;
  std::uint64_t time = 0;  ///< Nanoseconds of CLOCK_MONOTONIC.
  std::uint32_t cpu = 0;
  std::string_view comm;
  std::span<const std::uint64_t> stack;  ///< Addresses in the SymbolMap, innermost first.

  /// The field's value, sign-extended if it is signed.
  std::uint64_t number(const Field& field) const;
  /// The field's text, without its NUL.
  std::string_view string(const Field& field) const;
};

}  // namespace utracefs::fs
