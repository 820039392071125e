#include "fs/core/error_log.h"

#include <fmt/core.h>

#include "fs/core/trace_clock.h"

namespace utracefs::fs {

void ErrorLog::add(std::string_view source, std::string_view message, std::string_view command,
                   std::size_t column) {
  constexpr std::string_view kLabel = "  Command: ";
  push(source, message,
       fmt::format("{}{}\n{:>{}}\n", kLabel, command, '^', kLabel.size() + column + 1));
}

void ErrorLog::add(std::string_view message) { push("utracefs", message, ""); }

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
