#include "fs/event/format.h"

#include <algorithm>
#include <cstring>

namespace utracefs::fs {
namespace {

template <typename T>
T load_unaligned(const std::uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename Signed>
std::uint64_t load_extended(const std::uint8_t* bytes, bool is_signed) {
  const auto value = load_unaligned<std::make_unsigned_t<Signed>>(bytes);
  return is_signed ? static_cast<std::uint64_t>(static_cast<Signed>(value)) : value;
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

std::uint64_t Record::number(const Field& field) const {
  const std::uint8_t* at = bytes.data() + field.offset;
  switch (field.size) {
    case 1:
      return load_extended<std::int8_t>(at, field.is_signed);
    case 2:
      return load_extended<std::int16_t>(at, field.is_signed);
    case 4:
      return load_extended<std::int32_t>(at, field.is_signed);
    case 8:
      return load_unaligned<std::uint64_t>(at);
    default:
      return 0;
  }
}

std::string_view Record::string(const Field& field) const {
  std::size_t offset = field.offset;
  std::size_t size = field.size;
  if (field.kind == Field::Kind::kDynamicString) {
    const auto location = load_unaligned<std::uint32_t>(bytes.data() + field.offset);
    offset = std::min<std::size_t>(location & 0xffff, bytes.size());
    size = std::min<std::size_t>(location >> 16, bytes.size() - offset);
  }
  const auto* text = reinterpret_cast<const char*>(bytes.data() + offset);
  return {text, ::strnlen(text, size)};
}

}  // namespace utracefs::fs
