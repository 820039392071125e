#pragma once

#include <string_view>

namespace utracefs::fs {

/// Matches bytes against `*`, `?`, `[a-z]`, `[!a-z]` and `\` escapes, as Linux's filters do.
///
/// Unlike fnmatch it needs no NUL, ignores the locale, and gives `^` and `[:` no meaning.
bool glob_matches(std::string_view pattern, std::string_view text);

}  // namespace utracefs::fs
