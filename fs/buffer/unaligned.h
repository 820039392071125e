#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace utracefs::fs {

template <typename T>
T load_unaligned(const std::uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
void store_unaligned(std::uint8_t* bytes, T value) {
  std::memcpy(bytes, &value, sizeof value);
}

template <typename Signed>
std::uint64_t load_extended(const std::uint8_t* bytes, bool is_signed) {
  const auto value = load_unaligned<std::make_unsigned_t<Signed>>(bytes);
  return is_signed ? static_cast<std::uint64_t>(static_cast<Signed>(value)) : value;
}

/// An integer of 1, 2, 4 or 8 bytes. One of another size is 0.
inline std::uint64_t load_integer(const std::uint8_t* bytes, std::size_t size, bool is_signed) {
  if (size == 8) return load_unaligned<std::uint64_t>(bytes);
  if (size == 4) return load_extended<std::int32_t>(bytes, is_signed);
  if (size == 2) return load_extended<std::int16_t>(bytes, is_signed);
  return size == 1 ? load_extended<std::int8_t>(bytes, is_signed) : 0;
}

/// A memcpy that makes no call for none, one or two words, which most records have.
inline void copy_few_bytes(std::uint8_t* to, std::span<const std::uint8_t> from) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  if (const std::size_t last = from.size() - kWord; last <= kWord) {
    store_unaligned(to, load_unaligned<std::uint64_t>(from.data()));
    store_unaligned(to + last, load_unaligned<std::uint64_t>(from.data() + last));
  } else if (!from.empty()) {
    std::memcpy(to, from.data(), from.size());
  }
}

}  // namespace utracefs::fs
