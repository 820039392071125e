#pragma once

#include <cstdint>
#include <cstring>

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

}  // namespace utracefs::fs
