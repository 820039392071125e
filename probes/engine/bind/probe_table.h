#pragma once

#include <algorithm>

#include "probes/engine/bind/change_log.h"
#include "probes/engine/bind/probe.h"

namespace utracefs::probes {

/// The registered probes, oldest first, and a log of those that have changed.
///
/// Ids only grow, so this is a sorted array. A removal leaves a gap, and gaps are closed when they
/// are the greater part, so that removing thousands touches little memory.
class ProbeTable {
 public:
  std::size_t size() const { return size_; }
  const ChangeLog<ProbeId>& changes() const { return changes_; }

  /// Gives the probe its id.
  ProbeId add(std::unique_ptr<Probe> probe) {
    if (probes_.size() > 2 * size_) close_gaps();
    probe->id = ProbeId{++last_id_};
    ids_.push_back(probe->id);
    probes_.push_back(std::move(probe));
    ++size_;
    return ids_.back();
  }

  /// Null if there is none.
  Probe* find(ProbeId id) const {
    const std::size_t index = index_of(id);
    return index < probes_.size() ? probes_[index].get() : nullptr;
  }

  std::unique_ptr<Probe> take(ProbeId id) {
    if (find(id) == nullptr) return nullptr;
    --size_;
    note_change(id);
    return std::move(probes_[index_of(id)]);
  }

  /// It has been enabled or disabled.
  void note_change(ProbeId id) {
    constexpr std::size_t kLeastKept = 1024;
    changes_.add(id, size_ + kLeastKept);
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& probe : probes_) {
      if (probe) visit(*probe);
    }
  }

 private:
  std::size_t index_of(ProbeId id) const {
    // Those added since the gaps were last closed are where their ids say.
    const std::uint64_t age = last_id_ - static_cast<std::uint64_t>(id);
    if (age < ids_.size() && ids_[ids_.size() - 1 - age] == id) return ids_.size() - 1 - age;
    const auto found = std::lower_bound(ids_.begin(), ids_.end(), id);
    return found != ids_.end() && *found == id ? found - ids_.begin() : ids_.size();
  }

  void close_gaps() {
    std::erase(probes_, nullptr);
    ids_.clear();
    for (const auto& probe : probes_) ids_.push_back(probe->id);
  }

  std::vector<ProbeId> ids_;
  std::vector<std::unique_ptr<Probe>> probes_;
  ChangeLog<ProbeId> changes_;
  std::size_t size_ = 0;
  std::uint64_t last_id_ = 0;
};

}  // namespace utracefs::probes
