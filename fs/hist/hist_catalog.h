#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "fs/hist/histogram.h"

namespace utracefs::fs {

inline constexpr std::size_t kMaxHistsPerEvent = 64;
/// Of those for which HistPlan::is_linked holds, in the whole mount.
inline constexpr std::size_t kMaxLinkedHists = 1024;

/// Oldest first.
using HistList = std::vector<std::unique_ptr<Histogram>>;

/// Owns the histograms of all events and instances, and knows how they depend on each other.
///
/// Belongs to the strand, which changes it only under the Tracer's lock.
class HistCatalog {
 public:
  /// A list that stays in place, for the drain to read, until close().
  const HistList& open(const EventFile& file) { return events_[&file].histograms; }
  /// Removes the file's histograms, and any that read their variables, as its triggers are going.
  void close(const EventFile& file);

  const HistList& of(const EventFile& file) const;
  const std::vector<Histogram*>& linked() const { return linked_; }
  bool is_full(const EventFile& file) const { return of(file).size() >= kMaxHistsPerEvent; }
  bool is_referred_to(const Histogram& histogram) const {
    return find_reader(histogram) != nullptr;
  }

  Histogram& add(std::unique_ptr<Histogram> histogram);
  void remove(const Histogram& histogram);
  /// After any change of triggers: removes helpers that serve nobody, and has stacks captured for
  /// the synthetic events that need them.
  void settle();

  /// Adds the hits that were lost since the last call to the totals of every histogram that they
  /// might have reached, so that `file`'s are up to date. Calls the engine.
  void count_lost_hits(const EventFile& file);

 private:
  struct EventHistograms {
    HistList histograms;
    std::uint64_t misses_counted = 0;
  };

  const Histogram* find_reader(const Histogram& histogram) const;
  void remove_with_readers(const Histogram& histogram);
  void add_lost_hits(const EventFile& source, std::uint64_t count);

  std::unordered_map<const EventFile*, EventHistograms> events_;
  std::vector<Histogram*> linked_;
};

}  // namespace utracefs::fs
