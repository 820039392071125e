#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "fs/filter/filter.h"
#include "fs/model/event_file.h"

namespace utracefs::fs {

/// The `if` part of a trigger, which may be absent.
class Condition {
 public:
  /// A refusal also goes to `error_log`.
  static Result<Condition> compile(EventFile& file, std::optional<std::string_view> text);

  bool holds(const Record& record) const { return filter_.empty() || filter_.matches(record); }
  const Filter& filter() const { return filter_; }
  /// ` if FILTER`, or nothing.
  const std::string& text() const { return text_; }

 private:
  Filter filter_;
  std::string text_;
};

}  // namespace utracefs::fs
