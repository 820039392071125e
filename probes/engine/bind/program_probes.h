#pragma once

#include <unordered_map>

#include "probes/async/job.h"
#include "probes/engine/bind/bindings.h"
#include "probes/engine/bind/probe_table.h"

namespace utracefs::probes {

struct FirstStart;

/// Where each probe is in one Program, or why it is not. All targets with that program share it.
///
/// It follows the ProbeTable at its own pace. A probe is bound when it is first enabled, and keeps
/// its bindings while it is disabled.
class ProgramProbes {
 public:
  /// What a process needs at one site.
  struct SiteUse {
    const Recipe* recipe = nullptr;  ///< Null if the site is not wanted.
    agent::QuickRecords quick{};
    std::uint32_t list = 0;    ///< See FileBindings::list_offset.
    std::uint32_t probes = 0;  ///< How many are enabled there.
  };
  /// A site to look at again, and the binding that is the reason.
  struct Change {
    static constexpr std::uint32_t kHook = ~0U;

    std::uint32_t module;
    std::uint32_t site;
    std::uint32_t binding;
  };
  /// What is left to do.
  struct Progress {
    bool done = false;
    std::shared_ptr<Binary> to_analyse;
    std::shared_ptr<Study> to_study = {};  ///< It has a question about the program.
  };

  /// `files` has an entry for each of the program's modules.
  ProgramProbes(const ProbeTable& probes, std::shared_ptr<Bindings> bindings, Program program,
                Bindings::Files files);
  /// Gives up its bindings. It must not be used afterwards.
  void clear();

  const Program& program() const { return program_; }
  const Bindings::Files& files() const { return files_; }
  std::size_t size() const { return entries_.size(); }

  /// Catches up with the probes: binds them and plans their sites, until the slice is over or a
  /// binary must be analysed. Any target may carry on where another has stopped.
  Progress advance(const TimeSlice& slice);

  /// What the last new process was given, for the next. It is dropped when any site changes.
  std::shared_ptr<const FirstStart> first_start;

  bool is_behind() const { return probes_.changes().has_news(cursor_); }

  /// These are for right after advance() is done.
  const ChangeLog<Change>& changes() const { return changes_; }
  std::span<const SiteUse> uses(std::uint32_t module) const { return uses_[module]; }
  /// By number. An entry is null unless the program has that binding.
  std::span<Binding* const> bindings() const { return by_number_; }
  /// Whether the binding with that number needs more of a process than to be admitted.
  bool is_special(std::uint32_t number) const { return special_[number]; }
  bool has(const Binding& binding) const {
    return binding.number < by_number_.size() && by_number_[binding.number] == &binding;
  }

  /// Why it was refused when it was last enabled, or null.
  const Error* refusal(ProbeId probe) const;
  bool has_refusals() const { return !refusals_.empty(); }
  /// The probes that have been refused since the last call.
  std::vector<ProbeId> take_refused() { return std::exchange(refused_, {}); }
  /// Likewise those whose module is here, and has no such symbol.
  std::vector<ProbeId> take_unmatched() { return std::exchange(unmatched_, {}); }

 private:
  struct Bound {
    Bindings::Pointer binding;
    std::uint32_t module;
  };
  struct Entry {
    std::vector<Bound> bound;
    bool enabled = false;
  };

  void read_changes();
  std::shared_ptr<Binary> add_hooks();
  std::shared_ptr<Study> unfinished_study(ProbeId id) const;
  /// If it returns a binary, that must be analysed first.
  std::shared_ptr<Binary> follow(ProbeId id);
  std::shared_ptr<Binary> bind(Probe& probe);
  void set_enabled(Entry& entry, bool enabled);
  void unbind(Entry& entry);
  SiteUse& use_of(std::uint32_t module, const Site& site);
  void publish(Change change);
  agent::QuickRecords quick_records(const FileBindings& file, const Site& site) const;
  void refuse(ProbeId probe, Error error);

  const ProbeTable& probes_;
  std::shared_ptr<Bindings> bindings_;
  Program program_;
  Bindings::Files files_;
  bool has_hooks_ = false;

  ChangeLog<ProbeId>::Cursor cursor_;
  std::deque<ProbeId> unfollowed_;
  std::deque<Change> unpublished_;
  ChangeLog<Change> changes_;

  std::unordered_map<ProbeId, Entry> entries_;
  std::unordered_map<ProbeId, Error> refusals_;
  std::vector<std::vector<SiteUse>> uses_;  ///< By module and site.
  std::vector<Binding*> by_number_;
  std::vector<bool> special_;
  std::vector<ProbeId> refused_;
  std::vector<ProbeId> unmatched_;
};

}  // namespace utracefs::probes
