#pragma once

#include <cstdint>

namespace utracefs::agent {

/// A function of the C or C++ runtime whose call tells how other calls end without returning.
enum class Landmark : std::uint8_t {
  kNone,
  kThrow,     ///< Starts to unwind the stack.
  kCatch,     ///< Is the first call of a handler.
  kSetJump,   ///< Its first argument is a jmp_buf.
  kLongJump,  ///< Likewise.
  kExit,
};

}  // namespace utracefs::agent
