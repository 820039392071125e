#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fs/model/model.h"
#include "fs/probe/probe_definition.h"
#include "probes/engine.h"

namespace utracefs::probes::kernel {
class KernelEngine;
}

namespace utracefs::fs {

/// One probe to define, and the command that errors are shown in.
struct ProbeRequest {
  const CommandLine& line;
  const ProbeCommand& command;
  probes::FileId file;  ///< What the path names, if the location has one.
  const Owner* owner;   ///< See Definition::owner.
  /// What Engine::study has made of spec(), or null.
  const probes::ProbeSpec* studied = nullptr;

  probes::ProbeSpec spec() const;
  probes::Location location() const;
  /// Linux's words and errno for a refusal of the engine's, where Linux has the like.
  Error refusal(const Error& error) const;
};

/// Makes the events and the engine's probes for parsed commands. Belongs to the strand.
///
/// A request's location must be prepared. Errors are worded for `error_log`.
class Definer {
 public:
  /// `kernel` is the same engine, or null without `--kernel`.
  Definer(Registry& registry, probes::Engine& engine,
          probes::kernel::KernelEngine* kernel = nullptr)
      : registry_(registry), engine_(engine), kernel_(kernel) {}

  /// Whether a probe there has to be studied, since only the kernel can say if it takes it.
  bool is_in_kernel(const probes::Location& location);

  /// If that adds a probe to an active event, the event goes into `to_arm`.
  Result<void> define(const ProbeRequest& request, Model::Events& to_arm);
  /// The mistakes in a kprobe's location that Linux reports ahead of those in the rest of the line.
  Result<void> check_location(const ProbeRequest& request);

  /// Notes a function that a pattern had to skip, for as long as the group has events.
  void note_skipped(const std::string& group, std::string function, std::string reason);
  /// The reasons, by group and function.
  const std::map<std::string, std::map<std::string, std::string>>& skipped();

 private:
  using FileOffset = std::pair<probes::FileId, std::uint64_t>;
  using Counters = std::map<FileOffset, std::weak_ptr<const std::uint64_t>>;

  static Result<void> check_sibling(const ProbeRequest& request, Event& event,
                                    const ProbeDefinition& definition,
                                    const std::vector<Argument>& fields);
  Error first_refusal(const ProbeRequest& request, const Error& error);
  Result<void> share_counter(const ProbeRequest& request, ProbeDefinition& definition);
  void join_counter(ProbeDefinition& definition, std::uint64_t offset_if_first);
  void forget_skipped_of_removed_groups();

  Registry& registry_;
  probes::Engine& engine_;
  probes::kernel::KernelEngine* kernel_;
  /// Null until a uprobe has a counter. Few do, and keeping it is a third of a removal's cost.
  std::shared_ptr<Counters> counters_;
  std::map<std::string, std::map<std::string, std::string>> skipped_;
};

}  // namespace utracefs::fs
