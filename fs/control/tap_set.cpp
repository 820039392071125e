#include "fs/control/tap_set.h"

#include <algorithm>
#include <chrono>
#include <limits>

namespace utracefs::fs {

std::uint64_t hit_time_now() {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(now.count());
}

void TapSet::Plan::add(const std::shared_ptr<const Function>& function, Tap::Kind kind,
                       Tap::User user) {
  Wish& wish = wishes[{function->address, kind}];
  wish.function = function;
  // An IFUNC's choice may be in two modules' lists, and a function may have several commands.
  const auto same = std::ranges::find_if(wish.users, [&](const Tap::User& other) {
    return other.follower == user.follower && other.listener == user.listener;
  });
  if (same == wish.users.end()) {
    wish.users.push_back(std::move(user));
  } else {
    same->needs_stack = same->needs_stack || user.needs_stack;
  }
}

Tap::Needs TapSet::Plan::needs_of(const Key& key, const Wish& wish) const {
  if (key.second == Tap::Kind::kEntries) return {};
  return {std::ranges::any_of(wish.users, &Tap::User::traces), needs_cpu_time};
}

void TapSet::follow(const Plan& plan) {
  std::vector<CallRecorder::Change> changes;
  Retired retired;
  for (auto next = entries_.begin(); next != entries_.end();) {
    Entry& entry = next->second;
    const auto wish = plan.wishes.find(next->first);
    if (wish == plan.wishes.end()) {
      if (!entry.users.empty()) changes.push_back({entry.tap, {}});
      retire(entry, retired);
      next = entries_.erase(next);
      continue;
    }
    if (entry.is_armed && entry.users != wish->second.users) {
      entry.users = wish->second.users;
      set_stack_capture(entry, entry.users);
      changes.push_back({entry.tap, entry.users});
    }
    ++next;
  }
  // The hits stop only after this, so no call seems to go on for want of its return.
  model_.in_hit_order([&recorder = recorder_, changes = std::move(changes),
                       followers = plan.followers,
                       time = hit_time_now()] { recorder.apply(changes, followers, time); });
  unregister(std::move(retired));
}

void TapSet::retire_outdated(const Plan& plan) {
  std::optional<Plan> rest;
  for (const auto& [key, wish] : plan.wishes) {
    const auto entry = entries_.find(key);
    if (entry == entries_.end() || entry->second.tap->needs == plan.needs_of(key, wish)) continue;
    if (!rest) rest = plan;
    rest->wishes.erase(key);
  }
  if (rest) follow(*rest);
}

std::optional<std::uint16_t> TapSet::number_for(const Key& key) {
  if (key.second == Tap::Kind::kEntries) return std::nullopt;
  if (numbers_.size() > std::numeric_limits<std::uint16_t>::max() &&
      !numbers_.contains(key.first)) {
    are_all_numbered_ = false;
    return std::nullopt;
  }
  return numbers_.try_emplace(key.first, static_cast<std::uint16_t>(numbers_.size())).first->second;
}

Job<> TapSet::arm(const Plan& plan) {
  retire_outdated(plan);
  std::vector<std::shared_ptr<Tap>> taps;
  for (const auto& [key, wish] : plan.wishes) {
    const auto [entry, is_new] = entries_.try_emplace(key);
    if (!is_new) continue;
    entry->second.tap =
        std::make_shared<Tap>(wish.function, key.second, plan.needs_of(key, wish), number_for(key));
    taps.push_back(entry->second.tap);
  }
  model_.in_hit_order([&recorder = recorder_, taps] { recorder.expect(taps); });

  Retired retired;
  TimeSlice slice;
  for (const auto& tap : taps) {
    const probes::Location location = probes::AddressLocation{tap->function->address};
    if (!engine_.prepared(location)) {
      const Latch prepared;
      engine_.prepare(location, prepared.setter());
      co_await jobs_.wait(prepared);
    }
    if (Entry* const entry = entry_of(*tap)) {
      if (const Result<void> result = register_probes(*entry); !result) {
        refuse(*entry, result.error(), retired);
      }
    }
    if (slice.is_over()) {
      co_await jobs_.yield();
      slice = {};
    }
  }

  std::vector<probes::ProbeId> probes;
  std::vector<const Tap*> owners;
  for (const auto& tap : taps) {
    const Entry* const entry = entry_of(*tap);
    if (entry == nullptr) continue;
    probes.insert(probes.end(), entry->probes.begin(), entry->probes.end());
    owners.resize(probes.size(), tap.get());
  }
  if (!probes.empty()) {
    using Results = std::vector<Result<void>>;
    const auto enable = [&](probes::Engine::Enabled done) {
      engine_.enable(probes, std::move(done));
    };
    const std::optional<Results> results = co_await jobs_.result_of<Results>(enable);
    for (std::size_t i = 0; results && i < owners.size(); ++i) {
      Entry* const entry = entry_of(*owners[i]);
      if (entry == nullptr || entry->probes.empty()) continue;
      entry->is_armed = true;
      if (!(*results)[i]) refuse(*entry, (*results)[i].error(), retired);
    }
  }
  unregister(std::move(retired));
}

TapSet::Entry* TapSet::entry_of(const Tap& tap) {
  const auto entry = entries_.find({tap.function->address, tap.kind});
  return entry != entries_.end() ? &entry->second : nullptr;
}

Result<void> TapSet::register_probes(Entry& entry) {
  for (probes::ProbeSpec& spec : entry.tap->probes()) {
    const Result<probes::ProbeId> probe = engine_.register_probe(std::move(spec));
    UTRACEFS_TRY(probe);
    entry.probes.push_back(*probe);
  }
  tapped_[entry.tap->function->address] = entry.tap->function;
  refusals_.erase(entry.tap->function->address);
  return {};
}

void TapSet::refuse(Entry& entry, const Error& error, Retired& retired) {
  refusals_[entry.tap->function->address] = {entry.tap->function, error.message};
  entry.is_armed = false;
  retire(entry, retired);
}

void TapSet::set_stack_capture(Entry& entry, const std::vector<Tap::User>& users) {
  const bool is_needed = std::ranges::any_of(users, &Tap::User::needs_stack);
  if (std::exchange(entry.captures_stack, is_needed) == is_needed) return;
  for (const probes::ProbeId probe : entry.probes) engine_.set_stack_capture(probe, is_needed);
}

void TapSet::retire(Entry& entry, Retired& retired) {
  // The entry goes first, or targets would sum calls whose returns are no longer followed.
  retired.probes.insert(retired.probes.end(), entry.probes.rbegin(), entry.probes.rend());
  retired.taps.push_back(entry.tap);
  entry.probes.clear();
}

void TapSet::unregister(Retired retired) {
  if (retired.probes.empty()) return;
  std::vector<std::uint16_t> numbers;
  for (const auto& tap : retired.taps) {
    if (tap->number) numbers.push_back(*tap->number);
  }
  engine_.unregister_batch(retired.probes, [taps = std::move(retired.taps)] {});
  if (probes::CallSums* const sums = engine_.call_sums()) sums->remove(numbers);
}

const Function* TapSet::find(std::uint64_t address) const {
  const auto function = tapped_.find(address);
  return function != tapped_.end() ? function->second.get() : nullptr;
}

void TapSet::forget() {
  refusals_.clear();
  numbers_.clear();
  are_all_numbered_ = true;
  std::erase_if(tapped_, [this](const auto& function) {
    const auto entry = entries_.lower_bound({function.first, Tap::Kind::kCalls});
    return entry == entries_.end() || entry->first.first != function.first;
  });
}

}  // namespace utracefs::fs
