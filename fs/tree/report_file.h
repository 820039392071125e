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

/// Joins the lines of that many numbers from 0, and gives way meanwhile.
inline Job<Result<std::string>> join_lines(Request& request, std::size_t count,
                                           std::function<std::string(std::size_t)> line) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) {
    text += line(i);
    if (request.is_due()) UTRACEFS_JOB_TRY(co_await request.give_way());
  }
  co_return std::move(text);
}

/// The same for what `line` says of each item. It is no coroutine itself, since that crashes
/// GCC 14.
template <typename Item, typename Line>
Job<Result<std::string>> lines_of(Request& request, std::vector<Item> items, Line line) {
  const std::size_t count = items.size();
  return join_lines(request, count, [items = std::move(items), line](std::size_t i) {
    return std::string(line(items[i]));
  });
}

}  // namespace utracefs::fs
