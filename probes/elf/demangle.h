#pragma once

#include <string>
#include <string_view>

namespace utracefs::probes {

/// The C++ or Rust name that `mangled` stands for, without Rust's hash. "" if it is neither, or
/// would be unreasonably long.
std::string demangle(std::string_view mangled);

/// `demangled` without its return type, ABI tags, parameters and qualifiers: "ns::f".
std::string qualified_name(std::string_view demangled);

/// The identifier of a C++ name at global scope, "f" for _Z1fi, without demangling it. Else "".
std::string_view global_identifier(std::string_view mangled);

/// `name` without its blanks, which people place as they like.
std::string without_blanks(std::string_view name);

}  // namespace utracefs::probes
