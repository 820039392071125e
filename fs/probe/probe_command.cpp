#include "fs/probe/probe_command.h"

#include <fmt/core.h>

#include <algorithm>

#include "fs/text/scan.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

constexpr std::size_t kMaxArgumentNameLength = 32;
constexpr std::size_t kFirstArgumentWord = 2;
constexpr std::string_view kAllParameters = "$arg*";

std::string_view default_group(const ProbeCommand& command) {
  const EventKind kind = command.kind;
  if (command.location.kind == WrittenLocation::Kind::kMarker) return "tracepoints";
  if (kind == EventKind::kUprobe) return "uprobes";
  return kind == EventKind::kFprobe ? "fprobes" : "kprobes";
}

bool is_group_name(std::string_view name) {
  return !is_digit(name.front()) &&
         std::ranges::all_of(name, [](char c) { return is_name_character(c) || c == '-'; });
}

Error misplaced_max_active(const CommandLine& line) {
  return line.error(line.word(0).substr(1), "Maxactive is only for function exit");
}

Result<void> parse_max_active(const CommandLine& line, ProbeCommand& command) {
  const std::string_view digits = cut(line.word(0), ":").head.substr(1);
  if (command.kind == EventKind::kUprobe || digits.empty() || !is_digit(digits.front())) return {};
  if (line.word(0).front() == 'p' || line.word(0).front() == 't') return misplaced_max_active(line);
  const std::uint64_t count = parse_unsigned(digits).value_or(0);
  if (count == 0 || count > UINT32_MAX) return line.error(digits, "Invalid maxactive number");
  if (count > probes::kMaxActiveLimit) return line.error(digits, "Maxactive is too big");
  command.max_active = static_cast<std::uint32_t>(count);
  return {};
}

Result<void> parse_event_name(const CommandLine& line, ProbeCommand& command) {
  command.group = default_group(command);
  const auto given = cut(line.word(0), ":").tail;
  if (!given) return {};

  std::string_view name = *given;
  const auto [group, rest] = cut(name, name.find('/') == std::string_view::npos ? "." : "/");
  if (rest) {
    if (group.empty()) return line.error(group, "Group name is not specified");
    if (group.size() > kMaxNameLength) return line.error(group, "Group name is too long");
    if (!is_group_name(group)) {
      return line.error(group, "Group name must follow the same rules as C identifiers");
    }
    command.group = group;
    name = *rest;
    if (name.empty()) return {};
  }
  if (name.empty()) return line.error(name, "Event name is not specified");
  if (name.size() > kMaxNameLength) return line.error(name, "Event name is too long");
  if (!is_identifier(name)) {
    return line.error(name, "Event name must follow the same rules as C identifiers");
  }
  command.event = name;
  return {};
}

/// `variable` is the name that the expression suggests, or empty.
Result<std::string> parse_argument_name(const CommandLine& line, std::string_view word,
                                        std::string_view variable,
                                        const std::vector<Argument>& earlier) {
  const auto [given, expression] = cut(word, "=");
  if (expression) {
    if (given.size() > kMaxArgumentNameLength) return line.error(word, "Argument name is too long");
    if (given.empty()) return line.error(word, "Argument name is not specified");
    if (!is_identifier(given)) {
      return line.error(word, "Argument name must follow the same rules as C identifiers");
    }
  }
  std::string name = expression ? std::string(given) : "arg" + std::to_string(earlier.size() + 1);
  if (!expression && !variable.empty()) name = variable.substr(0, kMaxArgumentNameLength);
  if (is_reserved_field(name) || std::ranges::count(earlier, name, &Argument::name) != 0) {
    return line.error(word, "This argument name is already used");
  }
  return name;
}

Result<void> parse_probe_arguments(const CommandLine& line, ProbeCommand& command,
                                   bool is_mid_function) {
  if (has_too_many_arguments(line)) return Error{E2BIG, {}};
  const ArgumentContext context = {
      .in_file = command.kind == EventKind::kUprobe,
      .on_return = command.on_return,
      .has_registers = command.kind != EventKind::kFprobe,
      .is_mid_function = is_mid_function || command.location.kind == WrittenLocation::Kind::kLine,
      .at_marker = command.location.kind == WrittenLocation::Kind::kMarker};
  std::size_t size = 0;
  command.arguments.reserve(line.size() - kFirstArgumentWord);
  for (const std::string_view word : line.words_from(kFirstArgumentWord)) {
    const std::string_view expression = cut(word, "=").tail.value_or(word);
    Result<Argument> argument = parse_argument(expression, context);
    if (expression == kAllParameters && word != expression) {
      return line.error(word, "$arg* takes no name");
    }
    const std::string_view suggested = word == kAllParameters ? word
                                       : argument             ? std::string_view(argument->name)
                                                              : "";
    Result<std::string> name = parse_argument_name(line, word, suggested, command.arguments);
    UTRACEFS_TRY(name);
    if (!argument) {
      Error error = line.error(expression, argument.error().message, argument.error().code);
      error.column += argument.error().column;
      return error;
    }
    size += argument->size();
    if (size > probes::kMaxFixedBytes) {
      return line.error(expression, "Event too big (too many fields?)", E2BIG);
    }
    argument->name = *std::move(name);
    command.arguments.push_back(*std::move(argument));
  }
  return {};
}

/// `$retval` is a register, as on Linux, unless the definition needs debug information anyway.
void open_result_type(ProbeCommand& command) {
  if (!command.is_in_source()) return;
  for (Argument& argument : command.arguments) {
    if (argument.expression == "$retval") argument.fetch.typing = probes::FetchArg::Typing::kOpen;
  }
}

/// An fprobe goes to the function's exit if it asks for the return value.
Result<void> settle_fprobe(const CommandLine& line, ProbeCommand& command) {
  if (line.text().find("$retval", line.column(kFirstArgumentWord)) != std::string::npos) {
    command.on_return = true;
  }
  if (command.max_active != 0 && !command.on_return) return misplaced_max_active(line);
  if (command.location.kind == WrittenLocation::Kind::kFile) {
    return line.error(line.word(1), kBadLocationMessage);
  }
  return {};
}

}  // namespace

bool ProbeCommand::is_in_source() const {
  return location.is_in_source() || std::ranges::any_of(arguments, [](const Argument& argument) {
           return argument.fetch.source == probes::FetchArg::Source::kExpression ||
                  argument.fetch.source == probes::FetchArg::Source::kParameters;
         });
}

bool has_too_many_arguments(const CommandLine& line) {
  return line.size() > kFirstArgumentWord + probes::kMaxArgs;
}

std::optional<EventKind> probe_kind(const CommandLine& line) {
  if (line.size() < kFirstArgumentWord) return std::nullopt;
  const char letter = line.word(0).front();
  if (letter == 'f') return EventKind::kFprobe;
  if (letter == 't' && cut(line.word(0), ":").head == "t") return EventKind::kKprobe;
  if (letter != 'p' && letter != 'r') return std::nullopt;
  return names_a_file(line.word(1)) ? EventKind::kUprobe : EventKind::kKprobe;
}

Result<ProbeCommand> parse_probe_head(const CommandLine& line) {
  const auto kind = probe_kind(line);
  if (!kind) return Error{};
  ProbeCommand command;
  command.kind = *kind;
  UTRACEFS_TRY(parse_max_active(line, command));
  Result<ParsedLocation> parsed = parse_location(line);
  if (!parsed && *kind == EventKind::kFprobe && parsed.error().message == kBadLocationMessage) {
    // Linux looks at an fprobe's symbol last.
    UTRACEFS_TRY(parse_event_name(line, command));
    UTRACEFS_TRY(parse_probe_arguments(line, command, false));
  }
  UTRACEFS_TRY(parsed);
  command.location = std::move(parsed->location);
  command.on_return = parsed->on_return || line.word(0).front() == 'r';
  if (command.kind == EventKind::kFprobe) UTRACEFS_TRY(settle_fprobe(line, command));
  if ((command.on_return || command.kind == EventKind::kFprobe) &&
      command.location.kind == WrittenLocation::Kind::kLine) {
    return line.error(line.word(1), "Retprobe address must be an function entry");
  }
  return command;
}

Result<ProbeCommand> parse_probe_command(const CommandLine& line, bool is_mid_function) {
  Result<ProbeCommand> parsed = parse_probe_head(line);
  UTRACEFS_TRY(parsed);
  ProbeCommand& command = *parsed;
  const WrittenLocation& location = command.location;
  UTRACEFS_TRY(parse_event_name(line, command));
  if (command.event.empty() && location.kind != WrittenLocation::Kind::kPattern) {
    command.event = default_event_name(command);
  }
  UTRACEFS_TRY(parse_probe_arguments(line, command, is_mid_function));
  open_result_type(command);
  if (command.kind == EventKind::kFprobe && location.kind != WrittenLocation::Kind::kAddress &&
      location.offset != 0) {
    return line.error(line.word(1), "Failed to register probe event");
  }
  return parsed;
}

std::string print_probe_command(const ProbeCommand& command, std::uint32_t shown_max_active) {
  return print_probe_command(command, command.location.text(), shown_max_active);
}

std::string print_probe_command(const ProbeCommand& command, std::string_view location,
                                std::uint32_t shown_max_active) {
  const bool is_fprobe = command.kind == EventKind::kFprobe;
  std::string text = command.on_return ? "r" : "p";
  if (is_fprobe) text = "f";
  if (command.location.kind == WrittenLocation::Kind::kMarker) text = "t";
  if (command.max_active != 0) {
    text += std::to_string(command.max_active);
  } else if (command.kind == EventKind::kKprobe && command.on_return && shown_max_active != 0) {
    text += std::to_string(shown_max_active);
  }
  text.reserve(text.size() + command.group.size() + command.event.size() + location.size() + 3);
  text.append(1, ':').append(command.group).append(1, '/').append(command.event);
  text.append(1, ' ').append(location);
  if (is_fprobe && command.on_return) text += "%return";
  for (const Argument& argument : command.arguments) {
    text += ' ' + argument.name;
    if (argument.name != kAllParameters) text += '=' + argument.expression;
  }
  return text;
}

std::string default_event_name(const ProbeCommand& command) {
  const WrittenLocation& location = command.location;
  const char letter = command.on_return ? 'r' : 'p';
  std::string symbol = location.kind == WrittenLocation::Kind::kLine ? "" : location.name;
  for (const std::string_view part : {base_name(location.scope), base_name(location.module)}) {
    if (!part.empty()) symbol = fmt::format("{}{}{}", part, symbol.empty() ? "" : "_", symbol);
  }
  std::string name;
  if (location.kind == WrittenLocation::Kind::kFile) {
    name = fmt::format("p_{}_0x{:x}", cut(base_name(location.name), ".-_").head, location.offset);
  } else if (location.kind == WrittenLocation::Kind::kAddress) {
    name = fmt::format("{}_0x{:016x}", letter, location.offset);
  } else if (location.kind == WrittenLocation::Kind::kMarker) {
    name = (is_digit(location.name.front()) ? "_" : "") + location.name;
  } else if (location.kind == WrittenLocation::Kind::kLine) {
    name = fmt::format("p_{}_{}", symbol, location.line);
  } else if (command.kind == EventKind::kFprobe) {
    name = fmt::format("{}{}__{}", is_digit(symbol.front()) ? "_" : "", symbol,
                       command.on_return ? "exit" : "entry");
  } else {
    name = fmt::format("{}_{}_{}", letter, symbol, location.offset);
  }
  name.resize(std::min(name.size(), kMaxNameLength));
  std::ranges::replace_if(name, [](char c) { return !is_name_character(c); }, '_');
  return name;
}

}  // namespace utracefs::fs
