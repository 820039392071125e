#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "fs/model/format.h"
#include "probes/base/result.h"

/// The text that defines a synthetic event. Errors have Linux's text and column.
namespace utracefs::fs {

inline constexpr std::string_view kSyntheticGroup = "synthetic";
inline constexpr std::size_t kMaxSyntheticFields = 64;
/// The room for a string, with its NUL, in a synthetic event or a histogram.
inline constexpr std::size_t kStringRoom = 256;

/// A definition whose name has been checked, but not yet its fields. It points into the text.
struct SyntheticCommand {
  std::string_view text;
  std::string_view name;
  std::string_view fields;

  /// An error whose caret is under the first place where `word` appears.
  Error error(const char* message, std::string_view word, int code = EINVAL) const;
};

/// `NAME TYPE FIELD; ...`, as `synthetic_events` takes it.
Result<SyntheticCommand> parse_synthetic_command(std::string_view text);
/// `s:[synthetic/]NAME TYPE FIELD; ...`, as `dynamic_events` takes it.
Result<SyntheticCommand> parse_dynamic_synthetic_command(std::string_view text);
Result<EventFormat> parse_synthetic_fields(const SyntheticCommand& command);

/// The fields as `synthetic_events` lists them.
std::string synthetic_fields_text(const EventFormat& format);
/// Whether it is a synthetic event's `long[]`: a `__data_loc` of a count and then addresses.
bool is_stack_field(const Field& field);

}  // namespace utracefs::fs
