#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fs/core/tracer.h"
#include "fs/probe/probe_definition.h"

namespace utracefs::fs {

/// One probe to define, and the command that errors are shown in.
struct ProbeRequest {
  const CommandLine& line;
  const ProbeCommand& command;
  probes::FileId file;  ///< Of a uprobe.
  const Owner* owner;   ///< See Definition::owner.

  probes::Location location() const;
  /// Linux's words and errno for a refusal of the engine's, where Linux has the like.
  Error refusal(const Error& error) const;
};

/// Makes the events and the engine's probes for parsed commands. Belongs to the strand.
class Definer {
 public:
  explicit Definer(Tracer& tracer) : tracer_(tracer) {}

  Tracer& tracer() const { return tracer_; }

  /// Calls `then` at once, or when the analysis that the location needs is done.
  void when_prepared(const probes::Location& location, std::function<void()> then);
  /// The location must be prepared. If the event was active already, call Tracer::apply next.
  /// Errors are worded for `error_log`.
  Result<void> define(const ProbeRequest& request);
  /// The error that a probe with no arguments would get at that place, if it is a wrong place.
  Result<void> check_place(const ProbeRequest& request);

  /// Notes a function that a pattern had to skip, for as long as the group has events.
  void note_skipped(const std::string& group, std::string function, std::string reason);
  /// The reasons, by group and function.
  const std::map<std::string, std::map<std::string, std::string>>& skipped();

 private:
  using FilePlace = std::pair<probes::FileId, std::uint64_t>;
  using Counters = std::map<FilePlace, std::weak_ptr<const std::uint64_t>>;

  Result<void> check_sibling(const ProbeRequest& request, Event& event,
                             const ProbeDefinition& definition);
  Result<void> check_entry_arguments(const ProbeRequest& request);
  Result<void> share_counter(const ProbeRequest& request, ProbeDefinition& definition);
  void join_counter(ProbeDefinition& definition, std::uint64_t offset_if_first);
  void forget_skipped_of_removed_groups();

  Tracer& tracer_;
  /// Null until a uprobe has a counter. Few do, and keeping it is a third of a removal's cost.
  std::shared_ptr<Counters> counters_;
  std::map<std::string, std::map<std::string, std::string>> skipped_;
};

}  // namespace utracefs::fs
