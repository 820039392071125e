#include "daemon/session/defined_probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "daemon/format/text.h"
#include "daemon/report.h"
#include "daemon/session/names.h"

#include "fs/probe/location.h"
#include "fs/text/scan.h"

namespace utracefs::cli {
namespace {

/// The most that a histogram may have. Memory is taken as it fills.
constexpr int kHistogramSize = 131'072;

/// Gives the keys that people expect their spelling in a trigger, unless a field has the name.
std::string trigger_key(const std::string& key, const Words& fields) {
  const auto has = [&](std::string_view name) { return std::ranges::count(fields, name) != 0; };
  if (has(key)) return key;
  if (key == "function") return has("__probe_func") ? "__probe_func.sym" : "__probe_ip.sym";
  if (key == "caller" && has("__probe_ret_ip")) return "__probe_ret_ip.sym";
  if (key == "thread") return "common_pid.execname";
  return key;
}

/// MODULE:PROVIDER:NAME differs from MODULE:FILE:FUNCTION in that a file's name has a dot.
bool is_marker(const LocationText& location) {
  const auto [provider, name] = fs::cut(location.name, ":");
  return !location.is_cpp_name() && location.suffix.empty() && name && !name->empty() &&
         !fs::is_digit(name->front()) && fs::is_identifier(provider);
}

/// Where in `text` the mistake is for which its definition has just been refused.
std::size_t refused_column(const Tracefs& files, const ProbeText& text) {
  const LoggedError& refusal = files.refusal();
  const std::size_t start = refusal.command.find(' ') + 1;
  return text.column_in_text(std::max(refusal.column, start) - start);
}

std::string advice_on_fields(Words fields) {
  std::erase_if(fields, [](const std::string& name) {
    return name.starts_with("common_") || name.starts_with("__");
  });
  if (fields.empty()) return "The probe has no arguments; add one as NAME=$arg1.";
  return fmt::format("Its arguments: {}", fmt::join(fields, ", "));
}

}  // namespace

std::string DefinedProbe::file(const char* name) const {
  return fmt::format("events/{}/{}/{}", kGroup, event_, name);
}

Result<void> DefinedProbe::define(Tracefs& files) const {
  const LocationText& location = text_.location;
  if (location.name.empty()) return mistake("name a function to probe", text_.text(), 0);
  if (location.is_pattern() && location.is_cpp_name()) return define_each_match(files);
  const Result<void> written = write_definition(files, text_);
  if (written) return {};

  const std::size_t column = refused_column(files, text_);
  const bool is_name = location.is_cpp_name() || location.is_pattern() ||
                       fs::is_identifier(fs::cut(location.name, ".@").head);
  if (column == 0 && is_name) {
    const auto candidates = candidates_for(files, location);
    UTRACEFS_TRY(candidates);
    const auto is_meant = [&](const FunctionName& other) { return stands_for(location, other); };
    const bool is_unknown = written.error().message.starts_with(fs::kBadLocationMessage) ||
                            written.error().message.starts_with("No function matches");
    if (is_unknown && std::ranges::none_of(*candidates, is_meant)) {
      Error unknown = unknown_name(location, text_.text(), *candidates);
      if (location.is_cpp_name() || location.is_pattern() || location.suffix.starts_with('+')) {
        return unknown;
      }
      return define_copies(files, unknown);
    }
  }
  return mistake(written.error().message, text_.text(), column);
}

// A function that is inlined or cloned wherever it is called has no symbol of its own name.
Result<void> DefinedProbe::define_copies(Tracefs& files, const Error& if_unknown) const {
  ProbeText quoted = text_;
  quoted.location.is_quoted = true;
  const Result<void> written = write_definition(files, quoted);
  if (written) return {};
  if (written.error().message.starts_with(fs::kBadLocationMessage)) return if_unknown;
  return mistake(written.error().message, quoted.text(), refused_column(files, quoted));
}

Result<void> DefinedProbe::write_definition(Tracefs& files, const ProbeText& text) const {
  const char kind = is_marker(text.location) ? 't' : 'p';
  return files.write("dynamic_events",
                     fmt::format("{}:{}/{} {}", kind, kGroup, event_, text.definition()));
}

// A pattern in a definition matches symbols, so one for C++ names is expanded here.
Result<void> DefinedProbe::define_each_match(Tracefs& files) const {
  const auto candidates = candidates_for(files, text_.location);
  UTRACEFS_TRY(candidates);
  std::optional<Error> refusal;
  bool has_any = false;
  for (const FunctionName& function : *candidates) {
    if (!stands_for(text_.location, function)) continue;
    ProbeText match = text_;
    match.location.name = function.symbol;
    const Result<void> written = write_definition(files, match);
    has_any |= static_cast<bool>(written);
    if (written || written.error().code == EEXIST) continue;
    if (files.refusal().column > files.refusal().command.find(' ') + 1) {
      return mistake(written.error().message, match.text(), refused_column(files, match));
    }
    refusal = written.error();
    report(fmt::format("skipped {}: {}", displayable(function.name), refusal->message));
  }
  if (has_any) return {};
  if (refusal) return mistake("none of these functions can be probed", text_.text(), 0);
  return unknown_name(text_.location, text_.text(), *candidates);
}

Result<void> DefinedProbe::set_filter(Tracefs& files) const {
  if (text_.filter.empty()) return {};
  const Result<void> written = files.write(file("filter"), text_.filter);
  if (written) return {};
  return filter_mistake(files, written.error());
}

Result<void> DefinedProbe::add_histogram(Tracefs& files, const std::string& keys,
                                         bool with_stack) const {
  const Words fields = field_names(files);
  Words spelled;
  std::string order = "hitcount.descending";
  for (const std::string& key : split(keys, ", ")) {
    spelled.push_back(trigger_key(key, fields));
    const auto [name, modifier] = fs::cut(spelled.back(), ".");
    const bool is_range = modifier && (*modifier == "log2" || modifier->starts_with("buckets"));
    if (is_range && spelled.size() == 1) order = name;
    if (is_range && spelled.size() == 2) {
      order = fmt::format("{},{}", fs::cut(spelled.front(), ".").head, name);
    }
  }
  if (with_stack) spelled.emplace_back("common_stacktrace");
  const std::string condition = text_.filter.empty() ? "" : " if " + text_.filter;
  const Result<void> written = files.write(
      file("trigger"), fmt::format("hist:keys={}:sort={}:size={}{}", fmt::join(spelled, ","), order,
                                   kHistogramSize, condition));
  if (written) return {};
  const LoggedError& refusal = files.refusal();
  if (!condition.empty() && refusal.command == text_.filter) {
    return filter_mistake(files, written.error());
  }
  const std::string_view command = refusal.command;
  const std::string_view key =
      fs::cut(command.substr(std::min(refusal.column, command.size())), ",:").head;
  const std::string option = "--hist " + keys;
  const std::size_t start = option.size() - keys.size();
  const std::size_t column = option.find(key, start);
  const std::string message =
      refusal.message.empty() ? "these keys make no histogram" : refusal.message;
  return mistake(message, option, column == std::string::npos ? start : column,
                 advice_on_fields(fields));
}

Error DefinedProbe::filter_mistake(const Tracefs& files, const Error& error) const {
  const bool is_about_field = error.message.starts_with("Field not found");
  // Linux points just past a name that it does not know.
  std::size_t column = std::min(files.refusal().column, text_.filter.size());
  if (is_about_field) {
    while (column > 0 && !fs::is_name_character(text_.filter[column - 1])) --column;
    while (column > 0 && fs::is_name_character(text_.filter[column - 1])) --column;
  }
  return mistake(error.message, text_.text(), text_.filter_column() + column,
                 is_about_field ? advice_on_fields(field_names(files)) : "");
}

Words DefinedProbe::field_names(const Tracefs& files) const {
  Words names;
  const auto format = files.read(file("format"));
  if (!format) return names;
  for_each_row(*format, ';', 2, [&](const Columns& row) {
    if (!row[0].starts_with("\tfield:")) return;
    names.emplace_back(fs::cut(row[0].substr(row[0].rfind(' ') + 1), "[").head);
  });
  return names;
}

void DefinedProbe::report_gaps(const Tracefs& files, std::string_view sites) const {
  const std::string pending = fmt::format(" pending 0 {}/{}\n", kGroup, event_);
  if (sites.find(pending) != std::string_view::npos) report_waiting(files, text_.location);

  const std::string event = fmt::format(" {}/{} ", kGroup, event_);
  const std::size_t at = sites.find(event);
  if (at == std::string_view::npos || text_.location.is_pattern()) return;
  const std::string_view remark = fs::cut(sites.substr(at + event.size()), "\n").head;
  if (remark.find("not covered") == std::string_view::npos) return;
  report(fmt::format("{}: {}", displayable(text_.location.name), displayable(remark)));
}

}  // namespace utracefs::cli
