#include "fs/probe/probe_event.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "fs/buffer/unaligned.h"
#include "fs/model/event_file.h"
#include "fs/probe/fields.h"
#include "fs/text/escape.h"
#include "fs/text/scan.h"
#include "fs/text/symbol_printer.h"

namespace utracefs::fs {
namespace {

using ColumnStyle = ArgumentType::Style;

Field argument_field(const Argument& argument, std::uint32_t offset) {
  const ArgumentType& type = *argument.type;
  Field field = {std::string(type.field_type), argument.name, offset,
                 static_cast<std::uint32_t>(argument.size()),
                 type.is_text() || type.style == ColumnStyle::kSigned};
  field.is_float = type.style == ColumnStyle::kFloat;
  if (type.is_text()) field.kind = Field::Kind::kDynamicString;
  if (argument.array_size != 0) {
    field.type += fmt::format("[{}]", argument.array_size);
    field.kind = Field::Kind::kArray;
  }
  return field;
}

/// The names that can be shown, by value. Debug information may hold any text.
std::map<std::uint64_t, std::string> enumerators_of(const Argument& argument) {
  std::map<std::uint64_t, std::string> names;
  for (const auto& [value, name] : argument.fetch.type.enumerators) {
    if (!name.empty() && is_identifier(name)) names.emplace(value, name);
  }
  return names;
}

bool has_taken_types(const std::vector<Argument>& fields) {
  return std::ranges::any_of(fields, [](const Argument& each) {
    return each.fetch.typing == probes::FetchArg::Typing::kTaken;
  });
}

EventFormat probe_format(bool on_return, const std::vector<Argument>& arguments) {
  EventFormat format;
  std::string pattern = on_return ? "(%lx <- %lx)" : "(%lx)";
  std::string values;
  std::uint32_t offset = EventFormat::kCommonSize;
  const auto add_address = [&](const char* name) {
    format.fields.push_back({"unsigned long", name, offset, sizeof(std::uint64_t)});
    offset += sizeof(std::uint64_t);
    values.append(", REC->").append(name);
  };
  format.fields.reserve(arguments.size() + 2);
  add_address(on_return ? "__probe_func" : "__probe_ip");
  if (on_return) add_address("__probe_ret_ip");

  for (const Argument& argument : arguments) {
    offset += format.fields.emplace_back(argument_field(argument, offset)).size;
    const bool is_array = argument.array_size != 0;
    if (argument.name == kFaultsField) continue;
    if (const auto names = enumerators_of(argument); !names.empty() && !is_array) {
      pattern += ' ' + argument.name + "=%s";
      values += ", __print_symbolic(REC->" + argument.name;
      for (const auto& [value, name] : names)
        values += fmt::format(R"(, {{ {}, "{}" }})", value, name);
      values += ')';
      continue;
    }
    pattern += ' ' + argument.name + (is_array ? "={" : "=");
    for (std::size_t index = 0; index < argument.items(); ++index) {
      pattern.append(index == 0 ? "" : ",").append(argument.type->print_format);
      const std::string item = argument.name + (is_array ? fmt::format("[{}]", index) : "");
      values += argument.type->is_text() ? ", __get_str(" + item + ')' : ", REC->" + item;
    }
    if (is_array) pattern += '}';
  }
  format.print_format = '"' + pattern + '"' + values;
  return format;
}

void print_item(const ArgumentType& type, const Record& record, std::uint32_t offset,
                SymbolPrinter& symbols, TextWriter& out) {
  const std::uint64_t value =
      load_integer(&record.bytes[offset], type.size, type.style == ColumnStyle::kSigned);
  const auto put_quoted = [&](char quote, std::string_view text) {
    out.put(quote);
    out.put(symbols.escapes ? escaped(text, {&quote, 1}) : text);
    out.put(quote);
  };
  switch (type.style) {
    case ColumnStyle::kUnsigned:
      out.decimal(value);
      break;
    case ColumnStyle::kSigned:
      out.signed_decimal(value);
      break;
    case ColumnStyle::kHex:
      out.hex(value);
      break;
    case ColumnStyle::kFloat:
      out.put(type.size == sizeof(float)
                  ? fmt::format("{}", std::bit_cast<float>(static_cast<std::uint32_t>(value)))
                  : fmt::format("{}", std::bit_cast<double>(value)));
      break;
    case ColumnStyle::kChar:
      put_quoted('\'', {reinterpret_cast<const char*>(&record.bytes[offset]), 1});
      break;
    case ColumnStyle::kSymbol:
      symbols.name_and_offset(value, out.flush());
      break;
    case ColumnStyle::kString:
    case ColumnStyle::kSymbolText:
      if (value >> 16 == 0) {
        out.put("(fault)");
      } else {
        put_quoted('"', record.string_at(value));
      }
  }
}

}  // namespace

ProbeEvent::ProbeEvent(const ProbeCommand& command, const std::vector<Argument>& fields)
    : Event(command.kind, command.group, command.event, probe_format(command.on_return, fields)),
      on_return_(command.on_return) {
  set_columns(fields);
}

ProbeEvent::ProbeEvent(const ProbeCommand& command, const std::vector<Argument>& fields,
                       const ProbeEvent& like)
    : Event(command.kind, command.group, command.event, like), on_return_(command.on_return) {
  set_columns(fields);
}

bool ProbeEvent::has_format_for(const ProbeCommand& command,
                                const std::vector<Argument>& fields) const {
  return on_return_ == command.on_return && !taken_ && !has_taken_types(fields) &&
         !first_mismatch(fields);
}

Result<void> ProbeEvent::take_types(std::span<const Argument> written,
                                    std::vector<probes::FetchArg>& fetches) {
  if (has_types) {
    for (std::size_t i = 0; taken_ && i < std::min(fetches.size(), columns_.size()); ++i) {
      if (fetches[i].typing == probes::FetchArg::Typing::kTaken)
        fetches[i].take_type(taken_->types[i]);
    }
    if (!first_mismatch(fields_of(written, fetches))) return {};
    return Error{EEXIST, "its arguments differ from those of the event's other probes"};
  }
  if (std::ranges::any_of(
          files(), [](const auto& file) { return file->filter || file->hook || file->pinned(); })) {
    UTRACEFS_TRY(keep_open_layout(fetches));
  }
  const std::vector<Argument> fields = fields_of(written, fetches);
  set_format(probe_format(on_return_, fields));
  set_columns(fields);
  has_types = true;
  return {};
}

void ProbeEvent::set_columns(const std::vector<Argument>& fields) {
  columns_.clear();
  string_slots_.clear();
  if (has_taken_types(fields)) taken_ = std::make_unique<Taken>();
  for (const Argument& argument : fields) {
    if (argument.name == kFaultsField) faults_column_ = static_cast<std::int16_t>(columns_.size());
    if (taken_) {
      taken_->types.push_back(argument.fetch.type);
      taken_->names.push_back(enumerators_of(argument));
    }
    const ColumnStyle style = argument.type->style;
    const std::uint32_t offset = field(columns_.size()).offset;
    columns_.push_back({argument.type, argument.array_size});
    has_symbols_ |= style == ColumnStyle::kSymbol || style == ColumnStyle::kSymbolText;
    if (style != ColumnStyle::kString) continue;
    for (std::size_t item = 0; item < argument.items(); ++item) {
      string_slots_.push_back(offset + item * sizeof(std::uint32_t));
    }
  }
}

std::optional<std::size_t> ProbeEvent::first_mismatch(
    const std::vector<Argument>& arguments) const {
  if (arguments.size() != columns_.size()) return std::min(arguments.size(), columns_.size());
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    const Argument& argument = arguments[index];
    if (argument.type != columns_[index].type ||
        argument.array_size != columns_[index].array_size || argument.name != field(index).name) {
      return index;
    }
  }
  return std::nullopt;
}

std::size_t ProbeEvent::convert_record(const probes::Hit& hit, const probes::SymbolMap& symbols,
                                       RecordBytes& bytes) const {
  static_assert(sizeof bytes >= 24 + probes::kMaxDataBytes);
  write_header(hit, bytes.data());
  const std::uint8_t* from = hit.data.data();
  std::uint8_t* to = &bytes[header_size()];
  std::size_t size = format().fixed_size();
  const auto store_text = [&](std::string_view text) {
    const std::size_t length = std::min(text.size() + 1, bytes.size() - size);
    store_unaligned<std::uint32_t>(to, length << 16 | size);
    if (length == 0) return;
    *std::copy_n(text.begin(), length - 1, &bytes[size]) = 0;
    size += length;
  };

  for (const auto [type, array_size] : columns_) {
    for (int item = 0; item < std::max<int>(array_size, 1); ++item, to += type->size) {
      if (type->style == ColumnStyle::kString) {
        const auto location = load_unaligned<std::uint32_t>(from);
        store_unaligned<std::uint32_t>(to, 0);
        if (location >> 16 != 0) store_text(Record{.bytes = hit.data}.string_at(location));
      } else if (type->style == ColumnStyle::kSymbol) {
        store_unaligned(to, hit.space->to_global({load_unaligned<std::uint64_t>(from)}).value);
      } else if (type->style == ColumnStyle::kSymbolText) {
        std::string text;
        const auto address = hit.space->to_global({load_unaligned<std::uint64_t>(from)});
        SymbolPrinter(symbols).name_and_offset(address.value, text);
        store_text(text);
      } else {
        std::copy_n(from, type->size, to);
      }
      from += type->style == ColumnStyle::kSymbolText ? sizeof(std::uint64_t) : type->size;
    }
  }
  return size;
}

const std::string* ProbeEvent::enumerator(std::size_t column, const std::uint8_t* value) const {
  if (!taken_) return nullptr;
  const auto& names = taken_->names[column];
  const auto found = names.find(load_integer(value, columns_[column].type->size, false));
  return found != names.end() ? &found->second : nullptr;
}

void ProbeEvent::print(const Record& record, SymbolPrinter& symbols, std::string& out) const {
  TextWriter writer(out);
  writer.put(name());
  writer.put(": (");
  print_location(record, symbols, writer);
  writer.put(')');
  const std::uint64_t faults = faults_column_ >= 0 ? record.number(field(faults_column_)) : 0;
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    if (std::cmp_equal(index, faults_column_)) continue;
    const auto [type, array_size] = columns_[index];
    const Field& where = field(index);
    writer.put(' ');
    writer.put(where.name);
    writer.put('=');
    if (index < 64 && (faults >> index & 1) != 0) {
      writer.put("(fault)");
      continue;
    }
    for (std::uint32_t item = 0; item == 0 || item < array_size; ++item) {
      if (array_size != 0) writer.put(item == 0 ? '{' : ',');
      const std::uint32_t offset = where.offset + item * type->size;
      if (const std::string* name = enumerator(index, &record.bytes[offset])) {
        writer.put(*name);
      } else {
        print_item(*type, record, offset, symbols, writer);
      }
    }
    if (array_size != 0) writer.put('}');
  }
  writer.put('\n');
}

void ProbeEvent::print_location(const Record& record, SymbolPrinter& symbols,
                                TextWriter& out) const {
  const auto print_address = [&](std::size_t offset, bool with_offset) {
    const auto address = load_unaligned<std::uint64_t>(&record.bytes[offset]);
    if (kind() == Kind::kUprobe) {
      out.hex(address);
    } else {
      symbols.location(address, {with_offset, symbols.options.address}, out);
    }
  };
  if (on_return_) {
    print_address(kReturnAddressOffset, true);
    out.put(" <- ");
  }
  print_address(kProbeAddressOffset, !on_return_);
}

}  // namespace utracefs::fs
