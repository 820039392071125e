#include "daemon/session/source_lines.h"

#include <fmt/core.h>

#include "daemon/format/text.h"
#include "fs/text/scan.h"
#include "probes/base/text.h"

namespace utracefs::cli {

const std::string& SourceLines::suffix_for(const std::string& module, const std::string& symbol,
                                           std::uint64_t offset) {
  const auto [known, is_new] =
      suffixes_.try_emplace(fmt::format("{}\twhere\t{}+{}", module, symbol, offset));
  if (!is_new || files_ == nullptr) return known->second;
  const auto answer = files_->query("utracefs/source", known->first);
  for_each_row(answer ? *answer : "", '\t', 3, [&, &suffix = known->second](const Columns& row) {
    suffix = fmt::format(" at {}:{}", base_name(row[1]), row[2]);
  });
  return known->second;
}

std::string SourceLines::with_functions(std::string_view text, std::size_t first) {
  if (files_ == nullptr) return std::string(text);
  std::string result;
  for (const std::string_view line : fs::split(text, '\n')) {
    if (line.data() != text.data()) result += '\n';
    const Columns row = fs::split(line, '\t');
    if (line.starts_with('#') || row.size() < first + 3) {
      result += line;
      continue;
    }
    const auto name_end = static_cast<std::size_t>(row[first + 2].end() - line.begin());
    result.append(line.substr(0, name_end))
        .append(suffix_for(unescaped(row[first]), unescaped(row[first + 1]), 0))
        .append(line.substr(name_end));
  }
  return result;
}

std::string SourceLines::with_frames(std::string_view text) {
  if (files_ == nullptr) return std::string(text);
  std::string result;
  for (const std::string_view line : fs::split(text, '\n')) {
    if (line.data() != text.data()) result += '\n';
    result += line;
    std::string_view frame = fs::trim(line);
    fs::skip_prefix(frame, "=> ");
    const auto [symbol, rest] = fs::cut(frame, "+");
    if (!rest || !rest->starts_with("0x") || symbol.find(' ') != std::string_view::npos) {
      // A return probe's stack starts in the caller. The line in between only announces the stack.
      if (!line.ends_with("stack trace>")) follows_call_ = line.find(" <- ") != line.npos;
      continue;
    }
    const std::string_view module = fs::cut(fs::cut(*rest, "[").tail.value_or(""), "]").head;
    const std::uint64_t offset = leading_number(rest->substr(2), 16);
    result += suffix_for(unescaped(module), unescaped(symbol),
                         follows_call_ && offset != 0 ? offset - 1 : offset);
    follows_call_ = true;
  }
  return result;
}

}  // namespace utracefs::cli
