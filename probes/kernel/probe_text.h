#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "probes/probe.h"

namespace utracefs::probes::kernel {

/// The layout of the values in a hit's data. The kernel packs them in the same way.
struct DataShape {
  std::uint32_t fixed_size = 0;
  std::vector<std::uint16_t> strings;  ///< Where the words that locate strings are.

  static DataShape of(std::span<const FetchArg> args);

  /// Makes a hit's data of the values that start at `start` in a record. Strings are cut to fit.
  void copy(std::span<const std::uint8_t> record, std::size_t start,
            std::vector<std::uint8_t>& data) const;
};

/// The arguments in the kernel's probe language, each after a space. One whose type is open is left
/// for the kernel to type. An error's column is the argument's `origin` + 1.
Result<std::string> arguments_text(std::span<const FetchArg> args);
/// Probes can share an event of the kernel's only if this is the same for them.
std::string types_text(std::span<const FetchArg> args);
/// What arguments_text() calls the argument at `index`.
std::string argument_name(std::size_t index);
bool is_argument_name(std::string_view name);

}  // namespace utracefs::probes::kernel
