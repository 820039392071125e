#include "fs/hist/hist_command.h"

#include <algorithm>
#include <array>
#include <bit>

#include "fs/synthetic/synthetic_command.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

/// In the order of ActionCommand::Handler.
constexpr std::array<std::string_view, 3> kHandlerNames = {"onmatch(", "onmax(", "onchange("};

bool names_event_first(const ActionCommand& action) {
  return action.kind == ActionCommand::Kind::kTrace && action.verb.starts_with("trace");
}

std::string action_text(const ActionCommand& action, std::string_view verb, std::string arguments) {
  for (const std::string& parameter : action.parameters) {
    arguments.append(arguments.empty() ? "" : ",").append(parameter);
  }
  return std::string(kHandlerNames.at(static_cast<std::size_t>(action.handler))) + action.subject +
         ")." + std::string(verb) + '(' + arguments + ')';
}

Result<void> read_action_parameters(std::string_view text, ActionCommand& action,
                                    const HistErrors& errors) {
  for (const std::string_view piece : split(text, ',')) {
    if (action.parameters.size() == kMaxSyntheticFields) {
      return errors.at("", "Too many action params");
    }
    const std::string_view parameter = trim(piece);
    if (parameter.size() < 2) return errors.at(parameter, "Invalid action param");
    if (names_event_first(action) && action.event.empty()) {
      action.event = parameter;
    } else {
      action.parameters.emplace_back(parameter);
    }
  }
  return {};
}

/// `text` is what follows the handler's opening parenthesis.
Result<ActionCommand> parse_action(ActionCommand::Handler handler, std::string_view text,
                                   const HistErrors& errors) {
  const bool is_match = handler == ActionCommand::Handler::kOnMatch;
  const auto [subject, rest] = cut(text, ")");
  if (!rest) return is_match ? errors.at(subject, "No closing paren found") : Error{};
  if (is_match && !cut(subject, ".").tail) return errors.at(subject, "Missing subsystem");
  const auto [verb, call] = cut(cut(*rest, ".").tail.value_or(""), "(");
  if (!call) return errors.at("", "No action found");
  const auto [parameters, end] = cut(*call, ")");

  ActionCommand action;
  action.handler = handler;
  action.subject = subject;
  action.verb = verb;
  if (verb.starts_with("snapshot")) {
    action.kind = ActionCommand::Kind::kSnapshot;
    if (!end) return errors.at(parameters, "No closing paren found");
  } else {
    if (verb.starts_with("save")) action.kind = ActionCommand::Kind::kSave;
    if (!names_event_first(action)) action.event = verb;
    UTRACEFS_TRY(read_action_parameters(parameters, action, errors));
  }
  if (is_match && action.kind != ActionCommand::Kind::kTrace) {
    return errors.at(verb, "Handler doesn't support action");
  }
  return action;
}

Result<void> read_assignments(std::string_view text, HistCommand& command,
                              const HistErrors& errors) {
  std::vector<std::string_view> assignments = split(text, ',');
  // Linux counts too many in several lists as an error, but does not read on in a single one.
  assignments.resize(std::min(assignments.size(), kMaxHistVariables));
  for (const std::string_view assignment : assignments) {
    const auto [name, expression] = cut(assignment, "=");
    if (!expression) return errors.at(name, "Malformed assignment");
    if (command.assignments.size() == kMaxHistVariables) {
      return errors.at(name, "Too many variables defined");
    }
    command.assignments.push_back({name, *expression});
  }
  return {};
}

Result<void> read_setting(std::string_view text, HistCommand& command, const HistErrors& errors) {
  const auto [name, tail] = cut(text, "=");
  const std::string_view value = tail.value_or("");
  if (value.empty()) return errors.at(text, "Empty assignment");
  if (name == "key" || name == "keys") {
    command.keys = value;
  } else if (name == "val" || name == "vals" || name == "values") {
    command.values = value;
  } else if (name == "sort") {
    command.sort = value;
  } else if (name == "name") {
    command.name = value;
  } else if (name == "clock") {
    command.clock = trim(value);
  } else if (name == "size") {
    const std::uint64_t size = parse_unsigned(value).value_or(0);
    if (size <= kMinHistSize / 2 || size > kMaxHistSize) return Error{};
    command.size = std::bit_ceil(size);
  } else {
    return read_assignments(text, command, errors);
  }
  return {};
}

Result<void> read_word(std::string_view text, HistCommand& command, const HistErrors& errors) {
  for (std::size_t handler = 0; handler < kHandlerNames.size(); ++handler) {
    if (!skip_prefix(text, kHandlerNames.at(handler))) continue;
    if (command.actions.size() == kMaxHistActions) return Error{};
    auto action = parse_action(static_cast<ActionCommand::Handler>(handler), text, errors);
    UTRACEFS_TRY(action);
    command.actions.push_back(*std::move(action));
    return {};
  }
  if (text == "nohitcount" || text == "NOHC") {
    command.hides_hitcount = true;
  } else if (text == "pause") {
    command.pause = true;
  } else if (text == "cont" || text == "continue") {
    command.resume = true;
  } else if (text == "clear") {
    command.clear = true;
  } else {
    return Error{};
  }
  return {};
}

/// Cuts `text` at the first `if` that stands between blanks.
Result<Cut> cut_at_condition(std::string_view text) {
  const auto is_blank = [&](std::size_t at) { return text[at] == ' ' || text[at] == '\t'; };
  if (text.starts_with("if")) return Error{};
  for (auto at = text.find("if"); at != std::string_view::npos; at = text.find("if", at + 1)) {
    if (!is_blank(at - 1)) continue;
    if (at + 3 >= text.size()) return Error{};
    if (is_blank(at + 2)) return Cut{trim(text.substr(0, at)), text.substr(at + 3)};
  }
  return Cut{text, std::nullopt};
}

}  // namespace

std::string ActionCommand::text() const {
  return action_text(*this, verb, names_event_first(*this) ? event : "");
}

std::string ActionCommand::canonical_text() const {
  return action_text(*this, kind == Kind::kTrace ? event : verb, "");
}

Result<HistCommand> parse_hist_command(std::string_view parameters, const HistErrors& errors) {
  const Result<Cut> parts = cut_at_condition(parameters);
  UTRACEFS_TRY(parts);
  HistCommand command;
  command.filter = parts->tail;
  for (const std::string_view piece : split(parts->head, ':')) {
    UTRACEFS_TRY(cut(piece, "=").tail ? read_setting(piece, command, errors)
                                      : read_word(piece, command, errors));
  }
  if (command.keys.empty()) return Error{};
  return command;
}

}  // namespace utracefs::fs
