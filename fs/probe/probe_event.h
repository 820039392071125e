#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "fs/model/event.h"
#include "fs/probe/probe_command.h"
#include "fs/text/text_writer.h"
#include "probes/hit.h"
#include "probes/symbol_map.h"

namespace utracefs::fs {

/// Room for the largest record of a probe. It fits the smallest page of a buffer.
using RecordBytes = std::array<std::uint8_t, 4064>;

/// An event of kprobes, uprobes or fprobes: turns their hits into records, and those into text.
class ProbeEvent final : public Event {
 public:
  /// `fields` are from fields_of.
  ProbeEvent(const ProbeCommand& command, const std::vector<Argument>& fields);
  explicit ProbeEvent(const ProbeCommand& command) : ProbeEvent(command, command.arguments) {}
  /// Shares the format of `like`, as the events of a pattern can. See has_format_for().
  ProbeEvent(const ProbeCommand& command, const std::vector<Argument>& fields,
             const ProbeEvent& like);

  /// Whether such an event would have this one's format.
  bool has_format_for(const ProbeCommand& command, const std::vector<Argument>& fields) const;

  /// One of its probes has been given its types; see ProbeSpec::on_typed. The first gives the event
  /// its format, and any later one is made to fit that.
  Result<void> take_types(std::span<const Argument> written,
                          std::vector<probes::FetchArg>& fetches);

  bool on_return() const { return on_return_; }
  /// The index of the first argument whose name or type is not the event's, or nothing.
  std::optional<std::size_t> first_mismatch(const std::vector<Argument>& arguments) const;

  /// Lays the hit out in `bytes`, and returns how many it fills. Only unless copies_data().
  std::size_t convert_record(const probes::Hit& hit, const probes::SymbolMap& symbols,
                             RecordBytes& bytes) const;
  /// Whether a record is just a header and the hit's data, so that the next two apply.
  bool copies_data() const { return !has_symbols_; }
  std::size_t copied_size(const probes::Hit& hit) const { return header_size() + hit.data.size(); }
  [[gnu::always_inline]] void copy_record(const probes::Hit& hit, std::uint8_t* record) const {
    write_header(hit, record);
    copy_few_bytes(record + header_size(), hit.data);
    for (const std::uint16_t slot : string_slots_) {
      const auto location = load_unaligned<std::uint32_t>(record + slot);
      store_unaligned<std::uint32_t>(record + slot, location + header_size());
    }
  }
  void print(const Record& record, SymbolPrinter& symbols, std::string& out) const override;

  /// Those of its definitions, once it has had more than one. See ProbeDefinition::identity.
  std::unique_ptr<std::unordered_set<std::string_view>> identities;
  /// False while its format waits for a binary to say what the types are.
  bool has_types = true;

 private:
  static constexpr std::size_t kProbeAddressOffset = 8;
  static constexpr std::size_t kReturnAddressOffset = 16;

  struct Column {
    const ArgumentType* type;
    std::uint8_t array_size;
  };
  /// What only an event with types from debug information has.
  struct Taken {
    std::vector<probes::ValueType> types;  ///< By column, as are the names.
    std::vector<std::map<std::uint64_t, std::string>> names;
  };

  void set_columns(const std::vector<Argument>& fields);
  const std::string* enumerator(std::size_t column, const std::uint8_t* value) const;

  std::size_t header_size() const { return on_return_ ? 24 : 16; }
  const Field& field(std::size_t column) const {
    return format().fields[column + (on_return_ ? 2 : 1)];
  }
  [[gnu::always_inline]] void write_header(const probes::Hit& hit, std::uint8_t* record) const {
    const bool is_uprobe = kind() == Kind::kUprobe;
    store_common_fields(record, id(), hit.task->tid);
    store_unaligned(record + kProbeAddressOffset,
                    is_uprobe ? hit.address.value : hit.global_address.value);
    if (!on_return_) return;
    store_unaligned(
        record + kReturnAddressOffset,
        is_uprobe ? hit.return_address.value : hit.space->to_global(hit.return_address).value);
  }
  void print_location(const Record& record, SymbolPrinter& symbols, TextWriter& out) const;

  bool on_return_;
  bool has_symbols_ = false;  ///< Some argument is an address that a hit's data holds in raw form.
  std::int16_t faults_column_ = -1;
  std::vector<Column> columns_;
  std::unique_ptr<Taken> taken_;
  std::vector<std::uint16_t> string_slots_;  ///< Where a record has the places of strings.
};

}  // namespace utracefs::fs
