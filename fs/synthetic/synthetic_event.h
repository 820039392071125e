#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "fs/model/event.h"

namespace utracefs::fs {

/// How many frames of a stack a histogram or a synthetic event keeps.
inline constexpr std::size_t kKeptFrames = 16;

/// A number, or else the bytes of a string without its NUL, or of a stack's addresses.
struct FieldValue {
  std::uint64_t number = 0;
  std::string_view bytes;
};

/// The addresses in a field for which is_stack_field holds.
std::string_view stack_bytes(const Record& record, const Field& field);
/// Appends each address in `stack` as a symbol, on a line of its own that starts with `indent`.
void print_frames(std::string_view stack, std::string_view indent, SymbolPrinter& symbols,
                  std::string& out);

/// An event that no probe feeds: the actions of histograms make its records.
class SyntheticEvent final : public Event {
 public:
  SyntheticEvent(std::string_view name, EventFormat format);

  /// Submits a record to every instance that wants it. `value_of` takes a field's position. The
  /// time, thread and stack are those of `cause`. Under the DrainLock.
  void emit(const std::function<FieldValue(std::size_t)>& value_of, const Record& cause) const;

  void print(const Record& record, SymbolPrinter& symbols, std::string& out) const override;
};

}  // namespace utracefs::fs
