#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_set>
#include <vector>

#include "fs/hist/histogram.h"

namespace utracefs::fs {

inline constexpr std::size_t kMaxHistsPerEvent = 64;
/// Of those for which HistPlan::is_linked holds, in the whole mount.
inline constexpr std::size_t kMaxLinkedHists = 1024;

/// Oldest first.
using HistList = std::vector<std::unique_ptr<Histogram>>;

/// The part of an event's hook that holds its histograms.
class HistHook : public RecordHook {
 protected:
  const HistList& histograms() const { return histograms_; }

 private:
  friend class HistCatalog;

  HistList histograms_;
  std::uint64_t misses_counted_ = 0;
};

/// Adds and removes the histograms of all events and instances, and knows how they depend on each
/// other. A file needs a HistHook before it can have any.
///
/// Belongs to the strand, which changes it only under the DrainLock.
class HistCatalog {
 public:
  /// Removes the file's histograms, and any that read their variables, as its triggers are going.
  void clear(const EventFile& file);

  static const HistList& of(const EventFile& file);
  const std::vector<Histogram*>& linked() const { return linked_; }
  static bool is_full(const EventFile& file) { return of(file).size() >= kMaxHistsPerEvent; }
  bool is_referred_to(const Histogram& histogram) const {
    return find_reader(histogram) != nullptr;
  }

  Histogram& add(std::unique_ptr<Histogram> histogram);
  void remove(const Histogram& histogram);
  /// After any change of triggers: removes helpers that serve nobody, and has stacks captured for
  /// the synthetic events that need them.
  void settle();

  /// The files whose lost hits might have reached a histogram of `file`.
  std::unordered_set<const EventFile*> sources_of(const EventFile& file) const;
  /// Adds what their Event::misses have gained since the last call to the totals of every histogram
  /// that those hits might have reached.
  void count_lost_hits(const EventFile& file);

 private:
  static HistHook* hook_of(const EventFile& file) {
    return dynamic_cast<HistHook*>(file.hook.get());
  }

  const Histogram* find_reader(const Histogram& histogram) const;
  void remove_with_readers(const Histogram& histogram);
  void add_lost_hits(const EventFile& source, std::uint64_t count);

  std::vector<Histogram*> linked_;
};

}  // namespace utracefs::fs
