#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fs/buffer/unaligned.h"

namespace utracefs::fs {

/// One line of an event's `format` file.
struct Field {
  enum class Kind : std::uint8_t {
    kNumber,
    kFixedString,    ///< `char[N]`, in place. With size 0 it runs to the end of the record.
    kDynamicString,  ///< A `__data_loc` word: length << 16 | offset in the record.
    kArray,
  };

  std::string type;  ///< As Linux spells it: "u32", "unsigned long", "__data_loc char[]", "u8[3]".
  std::string name;
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  bool is_signed = false;
  Kind kind = Kind::kNumber;
  bool shows_length = false;  ///< `format` has `name[N]`. For dynamic events Linux has `name[]`.
  bool is_float = false;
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
  /// The size of a record without the text of its strings.
  std::uint32_t fixed_size() const;
  /// The content of the `format` file.
  std::string text(std::string_view name, std::uint16_t id) const;
};

/// Writes the `common_*` fields at the start of a record.
inline void store_common_fields(std::uint8_t* record, std::uint16_t id, pid_t tid) {
  store_unaligned(record, std::uint64_t{static_cast<std::uint32_t>(tid)} << 32 | id);
}

/// A record in Linux's layout, with what is known of the hit that made it.
struct Record {
  std::span<const std::uint8_t> bytes;
  std::uint64_t time = 0;  ///< Nanoseconds of CLOCK_MONOTONIC.
  std::uint32_t cpu = 0;
  std::string_view comm = {};
  /// Addresses in the SymbolMap, innermost first.
  std::span<const std::uint64_t> stack = {};

  std::uint16_t event_id() const { return load_unaligned<std::uint16_t>(bytes.data()); }
  pid_t tid() const { return load_unaligned<pid_t>(&bytes[4]); }
  /// The field's value, sign-extended if it is signed.
  std::uint64_t number(const Field& field) const {
    return load_integer(bytes.data() + field.offset, field.size, field.is_signed);
  }
  /// The field's text, without its NUL.
  std::string_view string(const Field& field) const;
  /// The text that a `__data_loc` word points to.
  std::string_view string_at(std::uint32_t location) const;
};

}  // namespace utracefs::fs
