#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <utility>

#include "fs/text/text_writer.h"
#include "probes/symbol_map.h"

namespace utracefs::fs {

/// Prints addresses of the SymbolMap as Linux prints the kernel's.
///
/// It remembers what it has looked up, so make a new one for each read.
class SymbolPrinter {
 public:
  /// The options `sym-offset`, `sym-addr` and `print-parent`.
  struct Style {
    bool offset = false;
    bool address = false;
    bool parent = true;
  };

  /// By a function's address, the name to print in place of its best known one.
  using Aliases = std::unordered_map<std::uint64_t, std::string>;

  explicit SymbolPrinter(const probes::SymbolMap& symbols) : symbols_(symbols) {}

  /// `name [module]`, as `%ps`. An address in no symbol prints in hex.
  void name(std::uint64_t address, std::string& out);
  /// `name+0x4/0x20 [module]`, as `%pS`.
  void name_and_offset(std::uint64_t address, std::string& out);
  /// A code address in a record: `name` or `name+0x4/0x20 [module]`, then perhaps ` <address>`.
  void location(std::uint64_t address, Style style, TextWriter& out);

  /// The options of the instance that is being printed.
  Style options;
  /// Whether utracefs/escape_strings applies, to names here and to the strings around them.
  bool escapes = false;
  bool demangles = false;  ///< utracefs/demangle.
  const Aliases* aliases = nullptr;

 private:
  struct Text {
    std::string full;  ///< Empty if the address is in no symbol.
    std::size_t name_size = 0;
    std::size_t module_at = 0;
  };

  const Text& look_up(std::uint64_t address);

  const probes::SymbolMap& symbols_;
  std::unordered_map<std::uint64_t, Text> known_;
  /// In front of `known_`, by a hash of the address.
  std::array<const std::pair<const std::uint64_t, Text>*, 64> recent_{};
};

}  // namespace utracefs::fs
