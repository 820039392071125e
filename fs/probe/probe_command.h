#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fs/model/event_kind.h"
#include "fs/probe/argument.h"
#include "fs/probe/command_line.h"
#include "fs/probe/location.h"

namespace utracefs::fs {

inline constexpr std::size_t kMaxNameLength = 63;

/// A line of `kprobe_events`, `uprobe_events` or `dynamic_events` that defines a probe.
struct ProbeCommand {
  EventKind kind = EventKind::kKprobe;
  bool on_return = false;
  std::uint32_t max_active = 0;  ///< 0 if it was not given.
  std::string group;
  std::string event;  ///< Empty for a pattern whose events are named after their functions.
  WrittenLocation location;
  std::vector<Argument> arguments;

  /// Whether its location or an argument is in the terms of the source.
  bool is_in_source() const;
  friend bool operator==(const ProbeCommand&, const ProbeCommand&) = default;
};

/// Which kind of probe the line is meant to define, if any.
std::optional<EventKind> probe_kind(const CommandLine& line);

bool has_too_many_arguments(const CommandLine& line);

/// Parses only the probe's kind and location.
Result<ProbeCommand> parse_probe_head(const CommandLine& line);
/// Checks all that can be checked without a target. Of several mistakes it reports the one that
/// Linux does. An error with no message is not for the log.
Result<ProbeCommand> parse_probe_command(const CommandLine& line, bool is_mid_function = false);

/// The line that lists the command. `shown_max_active` stands in where a kretprobe has none.
std::string print_probe_command(const ProbeCommand& command, std::uint32_t shown_max_active = 0);
/// The same, given the text of its location.
std::string print_probe_command(const ProbeCommand& command, std::string_view location,
                                std::uint32_t shown_max_active);

/// The name that the command's event gets if it is given none.
std::string default_event_name(const ProbeCommand& command);

}  // namespace utracefs::fs
