#include "fs/model/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace utracefs::fs {
namespace {

std::string_view text_within(std::span<const std::uint8_t> bytes, std::size_t offset,
                             std::size_t size) {
  offset = std::min(offset, bytes.size());
  const auto* text = reinterpret_cast<const char*>(bytes.data() + offset);
  return {text, ::strnlen(text, std::min(size, bytes.size() - offset))};
}

/// An array's brackets follow its name, unless it is a `__data_loc`.
std::string field_line(const Field& field) {
  const std::size_t bracket = field.type.find('[');
  const bool moves = bracket != std::string::npos && !field.type.starts_with("__data_loc");
  std::string declaration = field.type.substr(0, moves ? bracket : field.type.size());
  declaration += ' ' + field.name;
  if (moves) declaration += field.shows_length ? field.type.substr(bracket) : "[]";
  return fmt::format("\tfield:{};\toffset:{};\tsize:{};\tsigned:{:d};\n", declaration, field.offset,
                     field.size, field.is_signed);
}

}  // namespace

const std::vector<Field>& EventFormat::common_fields() {
  static const std::vector<Field> kFields = {
      {"unsigned short", "common_type", 0, 2},
      {"unsigned char", "common_flags", 2, 1},
      {"unsigned char", "common_preempt_count", 3, 1},
      {"int", "common_pid", 4, 4, true},
  };
  return kFields;
}

const Field* EventFormat::find(std::string_view name) const {
  for (const auto* list : {&fields, &common_fields()}) {
    for (const Field& field : *list) {
      if (field.name == name) return &field;
    }
  }
  return nullptr;
}

std::uint32_t EventFormat::fixed_size() const {
  return fields.empty() ? kCommonSize : fields.back().offset + fields.back().size;
}

std::string EventFormat::text(std::string_view name, std::uint16_t id) const {
  std::string text = fmt::format("name: {}\nID: {}\nformat:\n", name, id);
  for (const auto* list : {&common_fields(), &fields}) {
    for (const Field& field : *list) text += field_line(field);
    text += '\n';
  }
  return text + "print fmt: " + print_format + '\n';
}

std::string_view Record::string(const Field& field) const {
  if (field.kind == Field::Kind::kDynamicString) {
    return string_at(load_unaligned<std::uint32_t>(bytes.data() + field.offset));
  }
  return text_within(bytes, field.offset, field.size == 0 ? bytes.size() : field.size);
}

std::string_view Record::string_at(std::uint32_t location) const {
  return text_within(bytes, location & 0xffff, location >> 16);
}

}  // namespace utracefs::fs
