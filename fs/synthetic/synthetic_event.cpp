#include "fs/synthetic/synthetic_event.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "fs/model/event_file.h"
#include "fs/synthetic/synthetic_command.h"
#include "fs/text/symbol_printer.h"

namespace utracefs::fs {
namespace {

constexpr std::size_t kSlotSize = sizeof(std::uint64_t);

/// Lays out one record. Every byte that it hands out has been written.
class SyntheticRecordWriter {
 public:
  /// Clears only the fixed part: clearing all of `bytes_` would dwarf the work.
  SyntheticRecordWriter(const Event& event, const Record& cause) {
    const Field& last = event.format().fields.back();
    size_ = last.offset + (last.kind == Field::Kind::kFixedString ? kStringRoom : kSlotSize);
    std::memset(bytes_.data(), 0, size_);
    std::memcpy(bytes_.data(), cause.bytes.data(), EventFormat::kCommonSize);
    store_unaligned(bytes_.data(), event.id());
  }

  void put(const Field& field, const FieldValue& value) {
    std::uint8_t* slot = bytes_.data() + field.offset;
    const std::string_view bytes = value.bytes.substr(0, kStringRoom - 1);
    if (field.kind == Field::Kind::kNumber) {
      std::memcpy(slot, &value.number, field.size);
      return;
    }
    if (field.kind == Field::Kind::kFixedString) {
      std::ranges::copy(bytes, slot);
      return;
    }
    const std::size_t start = size_;
    const bool is_stack = field.kind == Field::Kind::kArray;
    if (is_stack) {
      store_unaligned<std::uint64_t>(bytes_.data() + size_, bytes.size() / kSlotSize);
      size_ += kSlotSize;
    }
    std::ranges::copy(bytes, bytes_.data() + size_);
    size_ += bytes.size();
    if (!is_stack) bytes_.at(size_++) = 0;
    store_unaligned(slot, static_cast<std::uint32_t>(((size_ - start) << 16) | start));
  }

  std::span<const std::uint8_t> bytes() const { return {bytes_.data(), size_}; }

 private:
  static constexpr std::size_t kMostPerField = (2 * kSlotSize) + kStringRoom;

  std::array<std::uint8_t, EventFormat::kCommonSize + (kMaxSyntheticFields * kMostPerField)> bytes_;
  std::size_t size_;
};

void print_synthetic_number(const Record& record, const Field& field, std::string& out) {
  const std::uint64_t value = record.number(field);
  if (field.type == "gfp_t") {
    out += fmt::format("{:x}", value);
  } else if (field.size < sizeof(int)) {
    // Linux widens these without their sign.
    out += std::to_string(value & ((1U << (8 * field.size)) - 1));
  } else if (field.is_signed) {
    out += std::to_string(static_cast<std::int64_t>(value));
  } else {
    out += std::to_string(value);
  }
}

}  // namespace

std::string_view stack_bytes(const Record& record, const Field& field) {
  const std::uint64_t location = record.number(field);
  const std::string_view whole(reinterpret_cast<const char*>(record.bytes.data()),
                               record.bytes.size());
  const std::string_view counted =
      whole.substr(std::min<std::size_t>(location & 0xffff, whole.size()), location >> 16);
  return counted.substr(std::min(kSlotSize, counted.size()));
}

void print_frames(std::string_view stack, std::string_view indent, SymbolPrinter& symbols,
                  std::string& out) {
  for (; stack.size() >= kSlotSize; stack.remove_prefix(kSlotSize)) {
    std::uint64_t address = 0;
    stack.copy(reinterpret_cast<char*>(&address), kSlotSize);
    out += indent;
    symbols.name_and_offset(address, out);
    out += '\n';
  }
}

SyntheticEvent::SyntheticEvent(std::string_view name, EventFormat format)
    : Event(Kind::kSynthetic, std::string(kSyntheticGroup), std::string(name), std::move(format)) {}

void SyntheticEvent::emit(const std::function<FieldValue(std::size_t)>& value_of,
                          const Record& cause) const {
  SyntheticRecordWriter writer(*this, cause);
  const std::vector<Field>& fields = format().fields;
  for (std::size_t i = 0; i < fields.size(); ++i) writer.put(fields[i], value_of(i));
  Record record = cause;
  record.bytes = writer.bytes();
  for (EventFile* file : receivers()) file->submit(record);
}

void SyntheticEvent::print(const Record& record, SymbolPrinter& symbols, std::string& out) const {
  out.append(name()).append(": ");
  for (const Field& field : format().fields) {
    out.append(field.name).append("=");
    if (is_stack_field(field)) {
      out += "STACK:\n";
      print_frames(stack_bytes(record, field), "=> ", symbols, out);
      continue;
    }
    if (field.kind == Field::Kind::kNumber) {
      print_synthetic_number(record, field, out);
    } else {
      out += record.string(field);
    }
    if (&field != &format().fields.back()) out += ' ';
  }
  out += '\n';
}

}  // namespace utracefs::fs
