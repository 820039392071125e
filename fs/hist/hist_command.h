#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fs/hist/hist_errors.h"

namespace utracefs::fs {

inline constexpr std::size_t kMinHistSize = 128;
inline constexpr std::size_t kDefaultHistSize = 2048;
inline constexpr std::size_t kMaxHistSize = 131072;
inline constexpr std::size_t kMaxHistVariables = 16;
inline constexpr std::size_t kMaxHistActions = 8;

/// `HANDLER(SUBJECT).ACTION(PARAMETERS)`.
struct ActionCommand {
  enum class Handler : std::uint8_t { kOnMatch, kOnMax, kOnChange };
  enum class Kind : std::uint8_t { kTrace, kSave, kSnapshot };

  /// As `trigger` lists it.
  std::string text() const;
  /// The same for both ways to spell a trace action.
  std::string canonical_text() const;

  Handler handler = Handler::kOnMatch;
  Kind kind = Kind::kTrace;
  std::string subject;  ///< `GROUP.EVENT` or `$VARIABLE`.
  std::string verb;     ///< `save`, `snapshot`, `trace` or the synthetic event's name.
  std::string event;    ///< The synthetic event.
  std::vector<std::string> parameters;
};

/// The parts of a `hist` trigger, with its expressions still as text. It points into that text.
struct HistCommand {
  struct Assignment {
    std::string_view name;
    std::string_view expression;
  };

  std::string_view name;
  std::string_view keys;
  std::string_view values;
  std::string_view sort;
  std::string_view clock = "global";
  std::size_t size = kDefaultHistSize;
  bool hides_hitcount = false;
  bool pause = false;
  bool resume = false;
  bool clear = false;
  std::vector<Assignment> assignments;
  std::vector<ActionCommand> actions;
  std::optional<std::string_view> filter;
};

/// `parameters` is what follows `hist:`.
Result<HistCommand> parse_hist_command(std::string_view parameters, const HistErrors& errors);

}  // namespace utracefs::fs
