#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fs/tree/text_file.h"

namespace utracefs::fs {

/// A file that cannot be written, and shows what a function says about the directory's subject.
template <typename... Subject>
class ReportFile final : public TextFile {
 public:
  /// Mind that a lambda which is itself a job loses its captures at its first wait.
  using Report = std::function<Job<Result<std::string>>(Request&, Subject&...)>;

  explicit ReportFile(Subject&... subject, const Report& report, mode_t mode = kReadOnly)
      : report_([report, &subject...](Request& request) { return report(request, subject...); }),
        mode_(mode) {}

  mode_t mode() const override { return mode_; }
  Job<Result<std::string>> read(Request& request) override { return report_(request); }

 private:
  std::function<Job<Result<std::string>>(Request&)> report_;
  mode_t mode_;
};

/// The Report of a ReportFile whose text never changes.
inline auto constant_text(std::string_view text) {
  return [text](Request& /*request*/, auto&...) { return finished_read(std::string(text)); };
}

/// Joins what `line` says of each item, and gives way meanwhile.
template <typename Item, typename Line>
Job<Result<std::string>> lines_of(Request& request, std::vector<Item> items, Line line) {
  std::string text;
  for (const Item& item : items) {
    text += line(item);
    if (!request.is_due()) continue;
    // GCC 14 crashes on UTRACEFS_JOB_TRY around a co_await in a template.
    const Result<void> resumed = co_await request.give_way();
    if (!resumed) co_return resumed.error();
  }
  co_return std::move(text);
}

}  // namespace utracefs::fs
