#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "probes/abi/landmark.h"

namespace utracefs::libc {

using agent::Landmark;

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
