#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "probes/base/result.h"
#include "probes/probe.h"

namespace utracefs::fs {

/// What may follow the colon of a fetch argument.
struct ArgumentType {
  enum class Style : std::uint8_t {
    kUnsigned,
    kSigned,
    kHex,
    kChar,
    kSymbol,
    kString,
    kSymbolText,
    kFloat,
  };

  std::string_view name;
  Style style;
  std::uint8_t size;              ///< In a record.
  std::string_view field_type;    ///< In `format`.
  std::string_view print_format;  ///< In `format`.

  bool is_text() const { return style == Style::kString || style == Style::kSymbolText; }
};

/// `NAME=FETCH[:TYPE]`.
struct Argument {
  std::string name;
  std::string expression;  ///< All that follows the `=`, as it was written.
  const ArgumentType* type = nullptr;
  std::uint8_t array_size = 0;  ///< 0 if it is no array.
  probes::FetchArg fetch;

  std::size_t items() const { return fetch.count; }
  std::size_t size() const { return type->size * items(); }
  friend bool operator==(const Argument&, const Argument&) = default;
};

/// What an argument may use depends on its probe.
struct ArgumentContext {
  bool in_file = false;  ///< A uprobe.
  bool on_return = false;
  bool has_registers = true;
  bool is_mid_function = false;
  bool at_marker = false;
};

inline constexpr std::size_t kMaxExpressionLength = 63;

/// For one with members, which tend to have longer names than offsets have.
inline constexpr std::size_t kMaxNamedExpressionLength = 255;
/// A field of our own, with a bit for each field before it whose pointer was bad.
inline constexpr std::string_view kFaultsField = "__probe_faults";

/// Null if there is no such type.
const ArgumentType* find_argument_type(std::string_view name);
bool is_reserved_field(std::string_view name);

/// Parses `FETCH[:TYPE]`. The name is that of its variable, or empty. An error's column counts from
/// `expression`.
Result<Argument> parse_argument(std::string_view expression, ArgumentContext context);

}  // namespace utracefs::fs
