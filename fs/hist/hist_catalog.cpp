#include "fs/hist/hist_catalog.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace utracefs::fs {
namespace {

/// The files, in any instance, of the events that the histogram emits.
std::vector<const EventFile*> files_fed_by(const Histogram& histogram) {
  std::vector<const EventFile*> files;
  for (const HistAction& action : histogram.plan().actions) {
    if (!action.event) continue;
    for (const auto& file : action.event->files()) files.push_back(file.get());
  }
  return files;
}

}  // namespace

void HistCatalog::clear(const EventFile& file) {
  const HistList& histograms = of(file);
  const bool had_histograms = !histograms.empty();
  while (!histograms.empty()) remove_with_readers(*histograms.back());
  if (had_histograms) settle();
}

void HistCatalog::remove_with_readers(const Histogram& histogram) {
  // A reader is younger than what it reads, so this ends.
  while (const Histogram* reader = find_reader(histogram)) remove_with_readers(*reader);
  remove(histogram);
}

const HistList& HistCatalog::of(const EventFile& file) {
  static const HistList kNone;
  const HistHook* hook = hook_of(file);
  return hook == nullptr ? kNone : hook->histograms_;
}

const Histogram* HistCatalog::find_reader(const Histogram& histogram) const {
  const auto reader = std::ranges::find_if(
      linked_, [&](const Histogram* each) { return each->refers_to(histogram); });
  return reader == linked_.end() ? nullptr : *reader;
}

Histogram& HistCatalog::add(std::unique_ptr<Histogram> histogram) {
  if (histogram->plan().is_linked()) linked_.push_back(histogram.get());
  HistList& list = hook_of(histogram->file())->histograms_;
  return *list.emplace_back(std::move(histogram));
}

void HistCatalog::remove(const Histogram& histogram) {
  std::erase(linked_, &histogram);
  std::erase_if(hook_of(histogram.file())->histograms_,
                [gone = &histogram](const auto& each) { return each.get() == gone; });
}

void HistCatalog::settle() {
  for (const Histogram* histogram : std::vector(linked_)) {
    if (histogram->is_helper && !is_referred_to(*histogram)) remove(*histogram);
  }
  for (Histogram* histogram : linked_) histogram->claim_stack(false);
  for (int link = 0; link < kMaxHistChain; ++link) {
    for (Histogram* histogram : linked_) {
      if (std::ranges::any_of(files_fed_by(*histogram), &EventFile::wants_stack)) {
        histogram->claim_stack(true);
      }
    }
  }
}

std::unordered_set<const EventFile*> HistCatalog::sources_of(const EventFile& file) const {
  std::unordered_set<const EventFile*> sources = {&file};
  for (const Histogram* histogram : linked_) sources.insert(&histogram->file());
  return sources;
}

void HistCatalog::count_lost_hits(const EventFile& file) {
  for (const EventFile* source : sources_of(file)) {
    HistHook* hook = hook_of(*source);
    if (hook == nullptr) continue;
    const std::uint64_t misses = source->event().misses;
    const std::uint64_t before = std::exchange(hook->misses_counted_, misses);
    if (misses > before) add_lost_hits(*source, misses - before);
  }
}

void HistCatalog::add_lost_hits(const EventFile& source, std::uint64_t count) {
  std::unordered_set<const Histogram*> seen;
  std::vector<const Histogram*> pending;
  const auto reach = [&](const Histogram& histogram) {
    if (!histogram.paused && seen.insert(&histogram).second) pending.push_back(&histogram);
  };
  for (const auto& histogram : of(source)) reach(*histogram);

  std::unordered_set<HistTable*> tables;
  while (!pending.empty()) {
    const Histogram& histogram = *pending.back();
    pending.pop_back();
    if (tables.insert(&histogram.table()).second) histogram.table().totals.lost += count;
    for (const Histogram* reader : linked_) {
      if (reader->refers_to(histogram)) reach(*reader);
    }
    for (const EventFile* fed : files_fed_by(histogram)) {
      for (const auto& next : of(*fed)) reach(*next);
    }
  }
}

}  // namespace utracefs::fs
