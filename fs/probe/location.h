#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "fs/probe/command_line.h"

namespace utracefs::fs {

inline constexpr std::string_view kBadLocationMessage = "Invalid probed address or symbol";

/// Where a probe goes, as its definition says.
struct WrittenLocation {
  enum class Kind : std::uint8_t {
    kSymbol,    ///< `[module:]name[+offset]`, perhaps with the name in quotes.
    kPattern,   ///< `[module:]name`, where the name is a shell pattern.
    kAddress,   ///< `offset`.
    kFile,      ///< `name:offset[(counter_offset)]`.
    kFunction,  ///< `[module:]"name"` or `[module:]scope:name`, where the scope is a source file.
    kLine,      ///< `[module:]scope:line`.
    kMarker,    ///< `module:scope:name`, where the scope is a provider.
  };

  Kind kind = Kind::kSymbol;
  std::string module;
  std::string name;
  std::uint64_t offset = 0;
  std::uint64_t counter_offset = 0;
  std::string scope = {};
  std::uint32_t line = 0;

  bool is_in_source() const { return kind >= Kind::kFunction; }
  /// Whether its module is a path.
  bool has_path() const { return module.find('/') != std::string::npos; }

  /// As the listings print it.
  std::string text() const;
  friend bool operator==(const WrittenLocation&, const WrittenLocation&) = default;
};

struct ParsedLocation {
  WrittenLocation location;
  bool on_return = false;  ///< It ended in `%return`.
};

/// Whether the word is meant as `PATH:OFFSET`.
bool names_a_file(std::string_view word);
/// The path of such a word or of `PATH:SYMBOL`, or nothing.
std::string_view path_in(std::string_view word);

/// Parses the command's second word.
Result<ParsedLocation> parse_location(const CommandLine& line);

}  // namespace utracefs::fs
