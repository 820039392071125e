#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

namespace utracefs::libc {

/// A function of the C or C++ runtime whose call tells how other calls end without returning.
enum class Landmark : std::uint8_t {
  kNone,
  kThrow,     ///< Starts to unwind the stack.
  kCatch,     ///< Is the first call of a handler.
  kSetJump,   ///< Its first argument is a jmp_buf.
  kLongJump,  ///< Likewise.
  kExit,
};

inline constexpr std::array<std::pair<std::string_view, Landmark>, 8> kLandmarks = {{
    {"_Unwind_RaiseException", Landmark::kThrow},
    {"_Unwind_ForcedUnwind", Landmark::kThrow},
    {"__cxa_begin_catch", Landmark::kCatch},
    {"__sigsetjmp", Landmark::kSetJump},  // setjmp and _setjmp jump to it
    {"longjmp", Landmark::kLongJump},
    {"siglongjmp", Landmark::kLongJump},
    {"__longjmp_chk", Landmark::kLongJump},
    {"_exit", Landmark::kExit},
}};

}  // namespace utracefs::libc
