#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "fs/event/event.h"
#include "fs/output/text_writer.h"
#include "fs/probe/probe_command.h"
#include "probes/hit.h"
#include "probes/symbol_map.h"

namespace utracefs::fs {

/// Room for the largest record of a probe. It fits the smallest page of a buffer.
using RecordBytes = std::array<std::uint8_t, 4064>;

/// An event of kprobes, uprobes or fprobes: turns their hits into records, and those into text.
class ProbeEvent final : public Event {
 public:
  explicit ProbeEvent(const ProbeCommand& command);

  bool on_return() const { return on_return_; }
  /// The index of the first argument whose name or type is not the event's, or nothing.
  std::optional<std::size_t> first_mismatch(const std::vector<Argument>& arguments) const;

  /// Lays the hit out in `bytes`, and returns the part that it fills.
  std::span<const std::uint8_t> make_record(const probes::Hit& hit,
                                            const probes::SymbolMap& symbols,
                                            RecordBytes& bytes) const;
  void print(const Record& record, SymbolPrinter& symbols, std::string& out) const override;

  /// Those of its definitions, once it has had more than one. See ProbeDefinition::identity.
  std::unordered_set<std::string_view> identities;

 private:
  struct Column {
    const ArgumentType* type;
    std::uint8_t array_size;
  };

  std::size_t header_size() const { return on_return_ ? 24 : 16; }
  const Field& field(std::size_t column) const {
    return format().fields[column + (on_return_ ? 2 : 1)];
  }
  std::size_t convert_arguments(const probes::Hit& hit, const probes::SymbolMap& symbols,
                                RecordBytes& bytes) const;
  void print_place(const Record& record, SymbolPrinter& symbols, TextWriter& out) const;

  bool on_return_;
  bool has_symbols_ = false;  ///< Some argument is an address that a hit's data holds in raw form.
  std::vector<Column> columns_;
  std::vector<std::uint16_t> string_slots_;  ///< Where a record has the places of strings.
};

}  // namespace utracefs::fs
