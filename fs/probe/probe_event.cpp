#include "fs/probe/probe_event.h"

#include <fmt/core.h>

#include <algorithm>

#include "fs/buffer/unaligned.h"
#include "fs/text/escape.h"
#include "fs/text/symbol_printer.h"

namespace utracefs::fs {
namespace {

using ColumnStyle = ArgumentType::Style;

Field argument_field(const Argument& argument, std::uint32_t offset) {
  const ArgumentType& type = *argument.type;
  Field field = {std::string(type.field_type), argument.name, offset,
                 static_cast<std::uint32_t>(argument.size()),
                 type.is_text() || type.style == ColumnStyle::kSigned};
  if (type.is_text()) field.kind = Field::Kind::kDynamicString;
  if (argument.array_size != 0) {
    field.type += fmt::format("[{}]", argument.array_size);
    field.kind = Field::Kind::kArray;
  }
  return field;
}

EventFormat probe_format(const ProbeCommand& command) {
  EventFormat format;
  std::string pattern = command.on_return ? "(%lx <- %lx)" : "(%lx)";
  std::string values;
  std::uint32_t offset = EventFormat::kCommonSize;
  const auto add_address = [&](const char* name) {
    format.fields.push_back({"unsigned long", name, offset, sizeof(std::uint64_t)});
    offset += sizeof(std::uint64_t);
    values.append(", REC->").append(name);
  };
  format.fields.reserve(command.arguments.size() + 2);
  add_address(command.on_return ? "__probe_func" : "__probe_ip");
  if (command.on_return) add_address("__probe_ret_ip");

  for (const Argument& argument : command.arguments) {
    offset += format.fields.emplace_back(argument_field(argument, offset)).size;
    const bool is_array = argument.array_size != 0;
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

ProbeEvent::ProbeEvent(const ProbeCommand& command)
    : Event(command.kind, command.group, command.event, probe_format(command)),
      on_return_(command.on_return) {
  for (const Argument& argument : command.arguments) {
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

std::span<const std::uint8_t> ProbeEvent::make_record(const probes::Hit& hit,
                                                      const probes::SymbolMap& symbols,
                                                      RecordBytes& bytes) const {
  static_assert(sizeof bytes >= 24 + probes::kMaxDataBytes);
  if (!has_symbols_) {
    copy_record(hit, bytes.data());
    return {bytes.data(), copied_size(hit)};
  }
  write_header(hit, bytes.data());
  return {bytes.data(), convert_arguments(hit, symbols, bytes)};
}

std::size_t ProbeEvent::convert_arguments(const probes::Hit& hit, const probes::SymbolMap& symbols,
                                          RecordBytes& bytes) const {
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

void ProbeEvent::print(const Record& record, SymbolPrinter& symbols, std::string& out) const {
  TextWriter writer(out);
  writer.put(name());
  writer.put(": (");
  print_location(record, symbols, writer);
  writer.put(')');
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    const auto [type, array_size] = columns_[index];
    const Field& where = field(index);
    writer.put(' ');
    writer.put(where.name);
    writer.put('=');
    for (std::uint32_t item = 0; item == 0 || item < array_size; ++item) {
      if (array_size != 0) writer.put(item == 0 ? '{' : ',');
      print_item(*type, record, where.offset + item * type->size, symbols, writer);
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
