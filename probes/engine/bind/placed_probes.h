#pragma once

#include <unordered_map>

#include "probes/engine/bind/bindings.h"
#include "probes/engine/patch/patcher.h"

namespace utracefs::probes {

/// Where each probe is in one target, or why it is not.
///
/// A probe is placed when it is first enabled, and keeps its bindings while it is disabled.
class PlacedProbes {
 public:
  PlacedProbes(const ModuleList& modules, Patcher& patcher, Bindings& bindings)
      : modules_(modules), patcher_(patcher), bindings_(bindings) {}

  /// Binds and enables the probe wherever it belongs, or notes a refusal. If it returns a file,
  /// that must be analysed first.
  std::shared_ptr<Binary> enable(const std::shared_ptr<Registration>& probe);
  void disable(const Registration& probe);
  void update(const Registration& probe);
  void remove(const Registration& probe);
  void remove_from(const Module& module);
  void remove_all();

  /// Whether new modules could change where the probe is, or whether it may stay.
  bool is_affected_by(const Registration& probe, std::span<const Module* const> added) const;
  /// Takes every probe off the site, with `error` as the reason.
  void refuse(Site& site, const Error& error);
  /// Raises the counters of the probes that have been armed since the last call.
  void raise_counters();
  bool has_counters_to_raise() const { return !counters_to_raise_.empty(); }

  /// Why it was refused when it was last enabled, or null.
  const Error* refusal(ProbeId probe) const;
  /// The probes refused since the last call.
  std::vector<ProbeId> take_new_refusals() { return std::exchange(new_refusals_, {}); }
  std::uint64_t misses(ProbeId probe) const;
  /// Adds a line for each place that the probe has, or would have.
  void describe(const Registration& probe, pid_t pid, std::vector<SiteStatus>& lines) const;

 private:
  struct Entry {
    std::vector<std::unique_ptr<Binding>> bindings;
    std::unique_ptr<Error> refusal;
  };

  Result<void> bind(const std::shared_ptr<Registration>& probe, Spot spot, Entry& entry);
  void set_enabled(Binding& binding, bool enabled);
  void retire(std::unique_ptr<Binding> binding);
  void note_refusal(ProbeId probe, Entry& entry, Error error);

  const ModuleList& modules_;
  Patcher& patcher_;
  Bindings& bindings_;
  std::unordered_map<ProbeId, Entry> entries_;
  std::vector<ProbeId> new_refusals_;
  std::vector<ProbeId> counters_to_raise_;
};

}  // namespace utracefs::probes
