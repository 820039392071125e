#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "probes/base/text.h"

/// How a target's text is printed with 1 in utracefs/escape_strings.
namespace utracefs::fs {

/// As printable(), with each of `also` escaped too.
inline std::string escaped(std::string_view text, std::string_view also) {
  std::string out;
  for (const char c : printable(text)) {
    if (also.find(c) == std::string_view::npos) {
      out += c;
    } else {
      out += fmt::format("\\x{:02x}", c);
    }
  }
  return out;
}

/// The name of a thread, a symbol or a module, which has no quotes around it.
inline std::string escaped_name(std::string_view name) { return escaped(name, "\"'[](),="); }

}  // namespace utracefs::fs
