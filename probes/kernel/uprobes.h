#pragma once

#include <map>
#include <memory>
#include <span>

#include "probes/kernel/enabling.h"
#include "probes/kernel/targets.h"
#include "probes/kernel/uprobe_plan.h"

namespace utracefs::probes::kernel {

/// Keeps each enabled probe in the binaries of the Targets, as the kernel's uprobes. Calls about a
/// probe that it does not have do nothing. Belongs to the strand.
///
/// The kernel waits for a grace period for each event that it disables, however many sites that
/// has. So probes that are enabled together share an event, where their arguments allow.
class Uprobes {
 public:
  using OnTyped = decltype(ProbeSpec::on_typed);

  Uprobes(Backend& backend, Targets& targets) : backend_(backend), targets_(targets) {}

  /// Whether the location leads into a target, to a site or to a refusal.
  bool has_place(const Location& location) const { return !places_of(location).empty(); }
  Result<void> check(const ProbeSpec& spec) const;
  std::vector<FunctionMatch> match(const std::string& module, const std::string& pattern) const;

  void add(ProbeId id, const ProbeSpec& spec);
  /// The agent's engine has given the probe's arguments their types.
  Result<void> retype(ProbeId id, const OnTyped& accept, std::vector<FetchArg>& args);
  void enable(std::span<const ProbeId> ids, const std::shared_ptr<Enabling>& enabling);
  void disable(ProbeId id);
  void remove(ProbeId id);
  /// Brings the enabled probes into new binaries, and takes them out of those that have gone.
  void follow_targets(Engine::Done done);

  /// Adds its lines, in place of those that say that the same probes are pending.
  void describe(std::vector<SiteStatus>& lines) const;

 private:
  using Places = std::map<const Binary*, Result<ImageAddress>>;
  struct Probe {
    ProbeSpec spec;
    std::shared_ptr<Outlet> outlet;  ///< While it is enabled.
    /// Its event in each binary, or why it has none.
    std::map<const Binary*, Result<std::shared_ptr<Event>>> placed;
    bool may_have_records = false;
  };
  /// The events that are being filled, by binary and by what their probes must agree in.
  using OpenEvents = std::map<std::pair<const Binary*, std::string>, std::shared_ptr<Event>>;

  static Places places_in(const Program& program, const Location& location);
  Places places_of(const Location& location) const;
  void place(Probe& probe, OpenEvents& open);
  std::shared_ptr<Event> add_sites(const Probe& probe, const Binary& binary, const UprobePlan& plan,
                                   OpenEvents& open);
  void release(const Result<std::shared_ptr<Event>>& event);

  Backend& backend_;
  Targets& targets_;
  std::map<ProbeId, Probe> probes_;
};

}  // namespace utracefs::probes::kernel
