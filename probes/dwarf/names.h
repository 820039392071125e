#pragma once

#include <string>
#include <string_view>

/// Compares the names that people type with those that compilers write.
namespace utracefs::probes::dwarf {

/// The last part of a name, without parameters or template arguments: "f" for "ns::f<int>(long)".
std::string short_name(std::string_view name);

/// Whether `typed` means the function or variable whose whole name is `actual`. It may leave out
/// parameters, template arguments, unnamed namespaces and the trait of a Rust method.
bool is_called(std::string_view actual, std::string_view typed);

/// Whether `typed` is the end of `path`, in whole components.
bool is_file(std::string_view path, std::string_view typed);

/// What the compiler has made a symbol of.
struct SymbolRole {
  std::string_view function;  ///< The symbol without suffixes such as `.constprop.0`.
  /// Whether it only goes on with a call that has started elsewhere, or only leads to one.
  bool is_fragment = false;
  bool may_drop_result = false;
};
SymbolRole role_of(std::string_view symbol);

}  // namespace utracefs::probes::dwarf
