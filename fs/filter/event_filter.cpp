#include "fs/filter/event_filter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

/// A filter with the text that its file shows.
class ShownFilter final : public RecordFilter {
 public:
  ShownFilter(Filter filter, std::string text)
      : filter_(std::move(filter)), text_(std::move(text)) {}

  bool matches(const Record& record) const override { return filter_.matches(record); }
  const Filter& filter() const { return filter_; }
  const std::string& text() const { return text_; }

 private:
  Filter filter_;
  std::string text_;
};

bool clears_filter(std::string_view text) { return trim(text) == "0"; }

Result<Filter> parse_for(const EventFile& file, std::string_view text) {
  const Instance& instance = file.instance();
  return Filter::parse(text, {file.event().format(), instance.symbols(),
                              static_cast<std::uint32_t>(instance.cpus.size())});
}

void log_filter_error(Instance& instance, std::string_view text, const Error& error) {
  instance.error_log().add("event filter parse error",
                           error.message.empty() ? "Error" : error.message, text,
                           static_cast<std::size_t>(error.column));
}

std::string refusal_text(std::string_view text, const Error& error) {
  if (error.message.empty()) return fmt::format("{}\nError: (0)\n", text);
  const std::string indent(std::min(static_cast<std::size_t>(error.column), text.size()), ' ');
  return fmt::format("{}\n{}^\nparse_error: {}\n", text, indent, error.message);
}

void install_filter(EventFile& file, std::string_view text, const Result<Filter>& filter) {
  file.filter = filter
                    ? std::make_unique<ShownFilter>(*filter, std::string(text))
                    : std::make_unique<ShownFilter>(Filter(), refusal_text(text, filter.error()));
}

}  // namespace

Result<std::string_view> query_text(std::string_view written) {
  if (written.size() > kMaxQueryLength) return Error{};
  written = written.substr(0, written.find('\0'));
  return written.substr(0, written.find_last_not_of(kSpaces) + 1);
}

void explain_refused_query(Instance& instance, std::string_view written) {
  // C programs often write their string's NUL too.
  if (written.ends_with('\0') && written.find('\0') + 1 == written.size()) written.remove_suffix(1);
  instance.error_log().name_hidden_bytes(written);
}

Result<Filter> compile_filter(EventFile& file, std::string_view text) {
  Result<Filter> filter = parse_for(file, text);
  if (!filter) log_filter_error(file.instance(), text, filter.error());
  return filter;
}

Result<void> set_event_filter(EventFile& file, std::string_view text) {
  if (clears_filter(text)) {
    file.filter.reset();
    return {};
  }
  const Result<Filter> filter = compile_filter(file, text);
  install_filter(file, text, filter);
  UTRACEFS_TRY(filter);
  return {};
}

const Filter* event_filter(const EventFile& file) {
  const auto* shown = dynamic_cast<const ShownFilter*>(file.filter.get());
  return shown == nullptr ? nullptr : &shown->filter();
}

std::string event_filter_text(const EventFile& file) {
  const auto* filter = dynamic_cast<const ShownFilter*>(file.filter.get());
  return filter == nullptr ? "none\n" : filter->text() + '\n';
}

Result<void> set_group_filter(Instance& instance, const std::string& group, std::string_view text) {
  const Registry::Group* members = instance.registry().group(group);
  if (members == nullptr) return Error{ENODEV, {}};
  instance.group_filters.erase(group);
  if (clears_filter(text)) {
    for (const Event* event : members->events) {
      if (EventFile* file = instance.find_file(*event)) file->filter.reset();
    }
    return {};
  }

  const Error refusal{EINVAL, "Couldn't find or set field in one of a subsystem's events"};
  bool taken = false;
  for (Event* event : members->events) {
    EventFile& file = instance.file(*event);
    Result<Filter> filter = parse_for(file, text);
    if (filter) {
      taken = true;
    } else {
      filter = refusal;
      log_filter_error(instance, text, refusal);
    }
    install_filter(file, text, filter);
  }
  if (taken) return {};
  log_filter_error(instance, text, refusal);
  instance.group_filters[group] = refusal_text(text, refusal);
  return refusal;
}

std::string group_filter_text(const Instance& instance, const std::string& group) {
  const auto shown = instance.group_filters.find(group);
  if (shown != instance.group_filters.end()) return shown->second + '\n';
  return "### global filter ###\n"
         "# Use this to set filters for multiple events.\n"
         "# Only events with the given fields will be affected.\n"
         "# If no events are modified, an error message will be displayed here\n";
}

}  // namespace utracefs::fs
