#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fs/function/call_recorder.h"
#include "fs/model/model.h"
#include "probes/async/job.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// Keeps the engine's probes, and the drain's view of who gets their hits, in step with a plan.
/// Belongs to the strand.
class TapSet {
 public:
  using Key = std::pair<std::uint64_t, Tap::Kind>;  ///< The function's address first.

  struct Wish {
    std::shared_ptr<const Function> function;
    std::vector<Tap::User> users;
  };

  struct Plan {
    void add(const std::shared_ptr<const Function>& function, Tap::Kind kind, Tap::User user);

    Tap::Needs needs_of(const Key& key, const Wish& wish) const;

    std::map<Key, Wish> wishes;
    CallRecorder::Followers followers;
    bool needs_cpu_time = false;
  };

  /// A function that was chosen and cannot be probed.
  struct Refusal {
    std::shared_ptr<const Function> function;
    std::string reason;
  };

  TapSet(Jobs& jobs, Model& model, probes::Engine& engine, CallRecorder& recorder)
      : jobs_(jobs), model_(model), engine_(engine), recorder_(recorder) {}

  /// Returns at once. Unregisters, in one batch, the taps that the plan lacks, and gives the armed
  /// ones their users, all at one moment in hit order.
  void follow(const Plan& plan);
  /// Arms the taps of the plan that are new, or need other probes than they have. They have no
  /// users until the next follow(). Only one of these may run at a time.
  Job<> arm(const Plan& plan);

  /// Calls `visit` with each armed tap and its users, in address order.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& [key, entry] : entries_) {
      if (entry.is_armed) visit(entry.tap, entry.users);
    }
  }

  // These are kept, after the taps have gone, until forget().
  const std::map<std::uint64_t, Refusal>& refusals() const { return refusals_; }
  /// The function that has had a tap at that address, or null.
  const Function* find(std::uint64_t address) const;
  void forget();
  /// Whether each tap on calls has had a Tap::number.
  bool are_all_numbered() const { return are_all_numbered_; }

 private:
  struct Entry {
    std::shared_ptr<Tap> tap;
    std::vector<probes::ProbeId> probes;  ///< None once it is refused.
    std::vector<Tap::User> users;         ///< As the drain has them, or soon will.
    bool is_armed = false;
    bool captures_stack = false;
  };

  /// Probes to unregister, and the taps that their hits refer to.
  struct Retired {
    std::vector<probes::ProbeId> probes;
    std::vector<std::shared_ptr<Tap>> taps;
  };

  /// Null if follow() has removed it.
  Entry* entry_of(const Tap& tap);
  std::optional<std::uint16_t> number_for(const Key& key);
  void retire_outdated(const Plan& plan);
  Result<void> register_probes(Entry& entry);
  void refuse(Entry& entry, const Error& error, Retired& retired);
  void set_stack_capture(Entry& entry, const std::vector<Tap::User>& users);
  static void retire(Entry& entry, Retired& retired);
  void unregister(Retired retired);

  Jobs& jobs_;
  Model& model_;
  probes::Engine& engine_;
  CallRecorder& recorder_;
  std::map<Key, Entry> entries_;
  std::map<std::uint64_t, Refusal> refusals_;
  std::unordered_map<std::uint64_t, std::shared_ptr<const Function>> tapped_;
  std::unordered_map<std::uint64_t, std::uint16_t> numbers_;  ///< By address.
  bool are_all_numbered_ = true;
};

/// Nanoseconds of the clock that hits have.
std::uint64_t hit_time_now();

}  // namespace utracefs::fs
