#include "fs/control/sieves.h"

#include <memory>
#include <optional>
#include <typeinfo>
#include <utility>
#include <vector>

#include "fs/filter/event_filter.h"
#include "fs/hist/hist_catalog.h"
#include "fs/hist/hist_tally.h"
#include "fs/probe/probe_definition.h"

namespace utracefs::fs {
namespace {

using probes::Sieve;

/// What all the probes of an event have in common.
class SievePlan {
 public:
  /// Null if every hit must be delivered.
  static std::shared_ptr<const SievePlan> of(const ProbeEvent& event) {
    if (!event.copies_data()) return nullptr;
    const Field& last_address = event.format().fields[event.on_return() ? 1 : 0];
    const HitFields fields{last_address.offset + last_address.size};
    SievePlan plan;
    for (const auto& file : event.files()) {
      if (file->active() && !plan.add_file(*file, fields)) return nullptr;
    }
    return std::make_shared<SievePlan>(std::move(plan));
  }

  const Sieve& sieve() const { return sieve_; }

  /// Under the DrainLock.
  void add(const Sieve::Count& count) const {
    auto keys = count.keys;
    auto sums = count.sums;
    for (std::size_t index = 0; index < tallies_.size(); ++index) {
      if ((count.parts >> index & 1) == 0) continue;
      const Sieve::Part& part = tallies_[index].part();
      tallies_[index].add(*count.task, count.hits, keys.first(part.keys.size()),
                          sums.first(part.sums.size()));
      keys = keys.subspan(part.keys.size());
      sums = sums.subspan(part.sums.size());
    }
  }

 private:
  // These return false if the file needs every hit.

  bool add_file(const EventFile& file, const HitFields& fields) {
    const HistList& histograms = HistCatalog::of(file);
    // Any other hold is a trigger's, here or on an event that switches this one between two hits.
    if (file.holds() != histograms.size()) return false;
    if (file.enabled() && !want(event_filter(file), fields)) return false;
    for (const auto& histogram : histograms) {
      if (histogram->paused || add_tally(*histogram, fields)) continue;
      if (!want(&histogram->condition().filter(), fields)) return false;
    }
    return true;
  }

  bool want(const Filter* filter, const HitFields& fields) {
    if (filter == nullptr || filter->empty()) return false;
    return sieve_.wanted.emplace_back(filter->tests(fields)).front().kind !=
           Sieve::Test::Kind::kUnknown;
  }

  /// Returns whether the targets will count for it.
  bool add_tally(const Histogram& histogram, const HitFields& fields) {
    std::optional<HistTally> tally = HistTally::of(histogram, fields);
    if (!tally || tallies_.size() == Sieve::kMaxParts ||
        keys_ + tally->part().keys.size() > Sieve::kMaxKeys ||
        sums_ + tally->part().sums.size() > Sieve::kMaxSums) {
      return false;
    }
    keys_ += tally->part().keys.size();
    sums_ += tally->part().sums.size();
    sieve_.parts.push_back(tally->part());
    tallies_.push_back(*std::move(tally));
    return true;
  }

  Sieve sieve_;
  std::vector<HistTally> tallies_;  ///< By part.
  std::size_t keys_ = 0;
  std::size_t sums_ = 0;
};

std::shared_ptr<const Sieve> sieve_for(ProbeDefinition& definition, DrainLock& lock,
                                       const std::shared_ptr<const SievePlan>& plan) {
  if (!plan) return nullptr;
  auto sieve = std::make_shared<Sieve>(plan->sieve());
  sieve->on_count = [&lock, plan, weak = definition.weak_from_this()](const Sieve::Count& count) {
    const std::shared_ptr<Definition> alive = weak.lock();
    const DrainLock::Guard guard(lock);
    if (alive) static_cast<ProbeDefinition&>(*alive).hits += count.hits;
    plan->add(count);
  };
  return sieve;
}

}  // namespace

void update_sieves(Model& model, probes::Engine& engine, const Event& event, SievesOf which) {
  if (!event.active() || typeid(event) != typeid(ProbeEvent)) return;
  std::optional<std::shared_ptr<const SievePlan>> plan;
  for (Definition* each : event.definitions()) {
    auto& definition = static_cast<ProbeDefinition&>(*each);
    const bool is_disarmed = definition.arming.state == ProbeDefinition::Arming::State::kDisarmed;
    if (is_disarmed != (which == SievesOf::kDisarmedProbes)) continue;
    if (!plan) plan = SievePlan::of(static_cast<const ProbeEvent&>(event));
    engine.set_sieve(definition.probe, sieve_for(definition, model.lock(), *plan));
  }
}

}  // namespace utracefs::fs
