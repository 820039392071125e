#include "fs/probe/probe_definition.h"

#include <algorithm>

#include "fs/text/scan.h"

namespace utracefs::fs {

std::string_view log_source(Event::Kind kind) {
  if (kind == Event::Kind::kUprobe) return "trace_uprobe";
  return kind == Event::Kind::kFprobe ? "trace_fprobe" : "trace_kprobe";
}

// Linux lists the size of a kretprobe's pool even if none was asked for.
ProbeDefinition::ProbeDefinition(const ProbeCommand& command, std::string_view location)
    : location_size_(location.size()),
      text_(print_probe_command(command, location, std::max(10U, 2 * probes::cpu_count()))) {}

std::string_view ProbeDefinition::identity() const {
  return std::string_view(text_).substr(text_.find(' ') + 1);
}

std::string_view ProbeDefinition::location() const { return identity().substr(0, location_size_); }

bool ProbeDefinition::matches(std::span<const std::string_view> words) const {
  if (words.empty()) return true;
  std::string_view given_location = words.front();
  if (!skip_prefix(given_location, location())) return false;
  std::string_view rest = identity().substr(location_size_);
  const bool has_suffix = skip_prefix(rest, "%return");
  if (!given_location.empty() && !(has_suffix && given_location == "%return")) return false;

  const std::vector<std::string_view> arguments = split_words(rest);
  return words.size() - 1 <= arguments.size() &&
         std::equal(words.begin() + 1, words.end(), arguments.begin());
}

void ProbeDefinition::on_removal() {
  counter_offset.reset();
  if (const auto& identities = probe_event().identities) identities->erase(identity());
}

}  // namespace utracefs::fs
