#pragma once

#include <cstdint>

namespace utracefs::libc {

/// glibc's releases, by the number after "2.".
inline constexpr std::uint32_t kOldestRelease = 28;
/// From this one on, dlopen runs constructors through _dl_catch_exception.
inline constexpr std::uint32_t kGuardedConstructorsRelease = 31;

/// Given what gnu_get_libc_version says.
constexpr std::uint32_t release_of(const char* version) {
  if (version[0] != '2' || version[1] != '.') return ~0U;
  std::uint32_t release = 0;
  for (version += 2; *version >= '0' && *version <= '9'; ++version) {
    release = release * 10 + static_cast<std::uint32_t>(*version - '0');
  }
  return release;
}

}  // namespace utracefs::libc
