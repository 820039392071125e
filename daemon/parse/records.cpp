#include "daemon/parse/records.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>
#include <utility>

#include "daemon/format/text.h"
#include "daemon/parse/tables.h"
#include "fs/text/scan.h"
#include "probes/elf/demangle.h"

namespace utracefs::cli {
namespace {

constexpr std::string_view kFramePrefix = " => ";

/// Removes the text up to `end` from `text`, and `end` too. Without `end`, that is all of it.
std::string_view take_until(std::string_view& text, std::string_view end) {
  const std::string_view head = text.substr(0, text.find(end));
  text.remove_prefix(std::min(text.size(), head.size() + end.size()));
  return head;
}

/// The function of `name+0x4/0x20 [module]`.
std::string function_at(std::string_view location) {
  location = fs::trim(location);
  // See SourceLines.
  const std::string line =
      unescaped(location.substr(std::min(location.find(" at "), location.size())));
  location = location.substr(0, std::min(location.find("+0x"), location.find(" [")));
  const std::string symbol = unescaped(location);
  const std::string name = probes::demangle(symbol);
  return (name.empty() ? symbol : name) + line;
}

FieldValue value_of(std::string_view text) {
  if (text == "(fault)") return {};
  if (text.size() >= 2 && (text.front() == '"' || text.front() == '\'')) {
    return unescaped(text.substr(1, text.size() - 2));
  }
  if (const auto number = fs::parse_unsigned(text)) return *number;
  if (const auto number = fs::parse_signed(text)) return *number;
  double real = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), real);
  // JSON has no number for the others.
  if (error == std::errc() && end == text.data() + text.size() && std::isfinite(real)) return real;
  return unescaped(with_demangled_names(text));
}

/// Where the first of `ends` is that is not in quotes.
std::size_t find_unquoted(std::string_view text, std::string_view ends) {
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (quote != 0) {
      if (text[at] == quote) quote = 0;
    } else if (text[at] == '"' || text[at] == '\'') {
      quote = text[at];
    } else if (ends.find(text[at]) != std::string_view::npos) {
      return at;
    }
  }
  return text.size();
}

RecordField take_field(std::string_view& text) {
  RecordField field = {.name = std::string(take_until(text, "=")), .values = {}};
  // A value may hold spaces, so it ends at the space before the next name.
  const std::size_t next = find_unquoted(text, "=");
  std::string_view value = text.substr(0, next == text.size() ? next : text.rfind(' ', next));
  text.remove_prefix(std::min(text.size(), value.size() + 1));

  field.is_array = value.starts_with('{') && value.ends_with('}');
  if (field.is_array) value = value.substr(1, value.size() - 2);
  do {
    const std::size_t end = field.is_array ? find_unquoted(value, ",") : value.size();
    field.values.push_back(value_of(value.substr(0, end)));
    value.remove_prefix(std::min(value.size(), end + 1));
  } while (!value.empty());
  return field;
}

/// Takes `COMM-TID (PID) [CPU] FLAGS SECONDS: ` off a line. A bracket in COMM is escaped.
TraceRecord take_context(std::string_view& line) {
  TraceRecord record;
  std::string_view task = fs::trim(take_until(line, "["));
  if (const std::size_t open = task.rfind('('); task.ends_with(')') && open < task.size()) {
    record.pid = static_cast<pid_t>(leading_number(task.substr(open + 1)));
    task = task.substr(0, open);
  }
  const std::size_t dash = task.rfind('-');
  record.comm = unescaped(task.substr(0, dash));
  record.tid = static_cast<pid_t>(leading_number(task.substr(dash + 1)));
  record.cpu = leading_number(take_until(line, "] "));
  take_until(line, " ");
  record.time = leading_number(take_until(line, ".")) * 1'000'000'000;
  record.time += leading_number(take_until(line, ": ")) * 1000;
  return record;
}

/// Linux gives a power of two as its exponent, and a symbol after its address.
FieldValue histogram_key(std::string_view text, std::string_view key) {
  text = fs::trim(text);
  if (fs::skip_prefix(text, "~ 2^")) {
    const std::uint64_t power = leading_number(text);
    if (power == 0) return "0-1";
    const std::uint64_t half = std::uint64_t{1} << (std::min<std::uint64_t>(power, 64) - 1);
    return fmt::format("{}-{}", half + 1, half + std::min(half, ~half));
  }
  if (fs::skip_prefix(text, "~ ")) return std::string(text);
  if (key.ends_with(".hex")) return "0x" + std::string(text);
  if (key.ends_with(".execname") || key.ends_with(".syscall")) {
    const std::string_view name = fs::trim(take_until(text, "["));
    return fmt::format("{}-{}", unescaped(name), leading_number(text));
  }
  if (text.starts_with('[')) {
    take_until(text, "] ");
    if (key.ends_with(".sym")) return function_at(text);
  }
  return value_of(text);
}

/// `entry` is what lies between a row's braces.
HistogramRow histogram_row(std::string_view entry, std::span<const std::string_view> keys) {
  HistogramRow row;
  for (const std::string_view key : keys) {
    if (key.ends_with("stacktrace")) {
      take_until(entry, "\n");
      while (entry.starts_with("  ")) row.stack.push_back(function_at(take_until(entry, "\n")));
      continue;
    }
    take_until(entry, ": ");
    const std::size_t end = &key == &keys.back() ? entry.size() : find_unquoted(entry, ",");
    row.keys.push_back(histogram_key(entry.substr(0, end), key));
    entry.remove_prefix(end);
  }
  return row;
}

}  // namespace

std::string with_demangled_names(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    std::size_t size = 1;
    if (text.front() == '"') {
      size = std::min(text.find('"', 1), text.size() - 1) + 1;
    } else if (fs::is_name_character(text.front())) {
      size = std::ranges::find_if_not(text, fs::is_name_character) - text.begin();
    }
    const std::string name = probes::demangle(text.substr(0, size));
    result += name.empty() ? text.substr(0, size) : name;
    text.remove_prefix(size);
  }
  return result;
}

std::string readable_record(std::string_view line) {
  const bool has_symbols = line.find("_Z") != std::string_view::npos;
  std::string text = has_symbols ? with_demangled_names(line) : std::string(line);
  for (std::size_t at = 0; (at = text.find("\\x", at)) != std::string::npos;) {
    std::size_t end = at;
    while (end + 4 <= text.size() && text.compare(end, 2, "\\x") == 0) end += 4;
    if (end == at) break;
    std::string shown;
    const std::string bytes = unescaped(std::string_view(text).substr(at, end - at));
    for (std::string_view rest = bytes; !rest.empty();) {
      constexpr std::string_view kSpecial = "\n\r\t\"\\";
      constexpr std::string_view kLetters = "nrt\"\\";
      const std::size_t special = std::min(rest.find_first_of(kSpecial), rest.size());
      shown += displayable(rest.substr(0, special));
      if (special < rest.size()) shown += {'\\', kLetters[kSpecial.find(rest[special])]};
      rest.remove_prefix(std::min(special + 1, rest.size()));
    }
    text.replace(at, end - at, shown);
    at += shown.size();
  }
  return text;
}

bool is_loss_mark(std::string_view line) {
  return line.starts_with("CPU:") && line.ends_with(" EVENTS]");
}

void RecordReader::read(std::string_view line) {
  if (fs::skip_prefix(line, kFramePrefix) && line.find("] ..... ") == std::string_view::npos) {
    if (record_ && in_own_stack_) record_->stack.push_back(function_at(line));
    return;
  }
  TraceRecord record = take_context(line);
  if (line.starts_with('<')) {
    in_own_stack_ = record_ && record_->tid == record.tid && record_->stack.empty();
    return;
  }
  flush();
  record.event = take_until(line, ": (");
  std::string_view location = take_until(line, ")");
  if (location.find(" <- ") != std::string_view::npos) {
    record.caller = function_at(take_until(location, " <- "));
  }
  record.function = function_at(location);
  for (line = fs::trim_front(line); !line.empty();) record.fields.push_back(take_field(line));
  record_ = std::move(record);
}

void RecordReader::flush() {
  if (record_) deliver_(*std::exchange(record_, std::nullopt));
  in_own_stack_ = false;
}

HistogramTable parse_histogram(std::string_view text) {
  HistogramTable table;
  take_until(text, "hist:keys=");
  const std::vector<std::string_view> keys = fs::split(take_until(text, ":"), ',');
  for (const std::string_view key : keys) {
    if (!key.ends_with("stacktrace")) table.keys.emplace_back(key);
  }
  // A target's text can hold the word that ends a row, but cannot end a line.
  constexpr std::string_view kCountLabel = "} hitcount:";
  for (take_until(text, "\n#\n\n"); fs::skip_prefix(text, "{ ");) {
    const std::size_t line_end = text.find('\n', text.find(kCountLabel));
    const std::string_view entry = text.substr(0, line_end);
    const std::size_t label = entry.rfind(kCountLabel);
    if (label == std::string_view::npos) break;
    table.rows.push_back(histogram_row(entry.substr(0, label), keys));
    table.rows.back().count = leading_number(entry.substr(label + kCountLabel.size()));
    text.remove_prefix(std::min(text.size(), entry.size() + 1));
  }
  take_until(text, "Dropped: ");
  table.dropped = leading_number(text);
  return table;
}

}  // namespace utracefs::cli
