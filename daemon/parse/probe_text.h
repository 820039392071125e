#pragma once

#include <cstddef>
#include <string>
#include <string_view>

/// Takes apart what users type for `trace`, `graph`, `profile` and `list`. It finds where the
/// parts end, and leaves their meaning to the files.
namespace utracefs::cli {

/// `[MODULE:]NAME[+OFFSET][%return]`, where NAME may be a C++ name or a pattern.
struct LocationText {
  std::string module;
  std::string name;    ///< Without any quotes.
  std::string suffix;  ///< The offset and `%return`.
  bool is_quoted = false;

  /// Whether the files would take NAME only in quotes.
  bool is_cpp_name() const;
  bool is_pattern() const;
  /// As it was typed.
  std::string text() const;
  /// For dynamic_events.
  std::string text_for_definition() const;
  /// For set_ftrace_filter and its kin. A C++ name matches itself, though it may hold a `*`.
  std::string glob() const;
  /// Where NAME starts in text().
  std::size_t name_column() const { return module.empty() ? 0 : module.size() + 1; }
};

LocationText parse_location_text(std::string_view text);

/// `LOCATION [ARG...] [if FILTER]`.
struct ProbeText {
  LocationText location;
  std::string arguments;  ///< Each after one space.
  std::string filter;

  /// As it was typed, with its spaces tidied.
  std::string text() const;
  std::size_t filter_column() const { return text().size() - filter.size(); }
  /// What follows the event's name in dynamic_events.
  std::string definition() const { return location.text_for_definition() + arguments; }
  /// The column of text() that a column of definition() stands for.
  std::size_t column_in_text(std::size_t column) const;
  /// A name for its event: the function's, with `__return` for a return probe.
  std::string event_name() const;
};

ProbeText parse_probe_text(std::string_view text);

}  // namespace utracefs::cli
