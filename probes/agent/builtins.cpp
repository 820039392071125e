// What the compiler and std::string_view may call. libc's versions may be probed, or missing.

#include "probes/arch/agent.h"

asm(".hidden memcpy, memset, memcmp, memchr, strlen");

extern "C" {

void* memcpy(void* to, const void* from, std::size_t size) noexcept {
  utracefs::machine::copy_bytes(to, from, size);
  return to;
}

void* memset(void* to, int value, std::size_t size) noexcept {
  utracefs::machine::fill_bytes(to, value, size);
  return to;
}

int memcmp(const void* left, const void* right, std::size_t size) noexcept {
  const auto* const a = static_cast<const std::uint8_t*>(left);
  const auto* const b = static_cast<const std::uint8_t*>(right);
  for (std::size_t i = 0; i < size; ++i) {
    if (a[i] != b[i]) return a[i] - b[i];
  }
  return 0;
}

// C++ declares memchr as a pair of overloads.
const void* find_byte(const void* text, int byte, std::size_t size) noexcept asm("memchr");
const void* find_byte(const void* text, int byte, std::size_t size) noexcept {
  for (const auto* at = static_cast<const std::uint8_t*>(text); size != 0; ++at, --size) {
    if (*at == static_cast<std::uint8_t>(byte)) return at;
  }
  return nullptr;
}

std::size_t strlen(const char* text) noexcept {
  std::size_t size = 0;
  while (text[size] != '\0') ++size;
  return size;
}

}  // extern "C"
