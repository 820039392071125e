#include "fs/model/error_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "fs/model/trace_clock.h"
#include "fs/text/hidden_bytes.h"
#include "probes/base/text.h"

namespace utracefs::fs {

void ErrorLog::add(std::string_view source, std::string_view message, std::string_view command,
                   std::size_t column) {
  constexpr std::string_view kLabel = "  Command: ";
  push(source, message,
       fmt::format("{}{}\n{:>{}}\n", kLabel, command, '^', kLabel.size() + column + 1));
}

void ErrorLog::add(std::string_view message) { push("utracefs", message, ""); }

void ErrorLog::name_hidden_bytes(std::string_view command) {
  constexpr std::size_t kShownAround = 200;
  const std::optional<HiddenBytes> hidden = find_hidden_bytes(command);
  if (!hidden) return;
  const std::size_t start = hidden->offset - std::min(hidden->offset, kShownAround);
  const std::string_view shown = command.substr(start, 2 * kShownAround);
  add("utracefs",
      fmt::format("The command has {} ({})", hidden->name,
                  printable(command.substr(hidden->offset, hidden->size))),
      printable(shown), printable(shown.substr(0, hidden->offset - start)).size());
}

void ErrorLog::push(std::string_view source, std::string_view message, std::string_view detail) {
  if (entries_.size() == kCapacity) entries_.pop_front();
  entries_.push_back(fmt::format("[{}] {}: error: {}\n{}", seconds_text(monotonic_time()), source,
                                 message, detail));
}

std::string ErrorLog::text() const {
  std::string text;
  for (const std::string& entry : entries_) text += entry;
  return text;
}

}  // namespace utracefs::fs
