#pragma once

#include <algorithm>

#include "probes/engine/bind/registration.h"

namespace utracefs::probes {

/// The registered probes, oldest first.
///
/// Ids only grow, so this is a sorted array. A removal leaves a gap, and gaps are closed when they
/// are the greater part, so that removing thousands touches little memory.
class Registrations {
 public:
  using Pointer = std::shared_ptr<Registration>;

  std::size_t size() const { return size_; }

  /// Gives the probe its id.
  ProbeId add(Pointer probe) {
    if (probes_.size() > 2 * size_) close_gaps();
    probe->id = ProbeId{++last_id_};
    ids_.push_back(probe->id);
    probes_.push_back(std::move(probe));
    ++size_;
    return ids_.back();
  }

  /// Null if there is none.
  const Pointer& find(ProbeId id) const {
    static const Pointer none;
    const std::size_t index = index_of(id);
    return index < probes_.size() ? probes_[index] : none;
  }

  Pointer take(ProbeId id) {
    if (!find(id)) return nullptr;
    --size_;
    return std::move(probes_[index_of(id)]);
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Pointer& probe : probes_) {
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
    for (const Pointer& probe : probes_) ids_.push_back(probe->id);
  }

  std::vector<ProbeId> ids_;
  std::vector<Pointer> probes_;
  std::size_t size_ = 0;
  std::uint64_t last_id_ = 0;
};

}  // namespace utracefs::probes
