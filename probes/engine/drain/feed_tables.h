#pragma once

#include <array>

#include "probes/abi/layout.h"
#include "probes/base/rcu.h"
#include "probes/elf/unwinder.h"
#include "probes/engine/bind/registration.h"
#include "probes/engine/modules/global_symbols.h"
#include "probes/hit.h"

/// What the strand tells the drain about one target. The drain reads it under RCU, with no lock.
namespace utracefs::probes {

/// What a hit's binding number stands for, with all that most hits need in one place.
struct HitSource {
  HitSource(std::shared_ptr<const Registration> of, RemoteAddress at, GlobalAddress global)
      : probe(std::move(of)),
        address(at),
        global_address(global),
        cookie(probe->spec.cookie),
        lead(probe->spec.on_return ? sizeof(RemoteAddress) : 0),
        fixed_size(static_cast<std::uint16_t>(probe->layout.fixed_size)),
        has_strings(!probe->layout.strings.empty()) {}

  std::shared_ptr<const Registration> probe;
  RemoteAddress address;
  GlobalAddress global_address;
  void* cookie;
  std::uint16_t lead;  ///< How many bytes precede a hit's data: a return address, or none.
  std::uint16_t fixed_size;
  bool has_strings;
};

class HitSources {
 public:
  const HitSource* find(std::uint32_t binding) const {
    const Page* page = pages_[binding / kPageSize].get();
    return page != nullptr ? (*page)[binding % kPageSize].load(std::memory_order_acquire) : nullptr;
  }
  /// Does not take the source, which must last until readers have left after it is replaced.
  void set(std::uint32_t binding, const HitSource* source) {
    rcu::Pointer<Page>& page = pages_[binding / kPageSize];
    if (page.get() == nullptr) page.publish(std::make_unique<Page>());
    (*page.get())[binding % kPageSize].store(source, std::memory_order_release);
    if (binding >= limit_.load(std::memory_order_relaxed)) limit_.store(binding + 1);
  }
  /// No binding has had this number or a higher one.
  std::uint32_t limit() const { return limit_.load(); }

 private:
  static constexpr std::uint32_t kPageSize = 1024;
  using Page = std::array<std::atomic<const HitSource*>, kPageSize>;

  std::array<rcu::Pointer<Page>, agent::kMaxBindings / kPageSize> pages_;
  std::atomic<std::uint32_t> limit_ = 0;
};

class MappedModules final : public AddressSpace {
 public:
  struct Entry {
    Range<RemoteAddress> range;
    Unwinder::Module module;
    std::shared_ptr<Placement> placement;
  };

  /// `entries` are in address order.
  void set(std::vector<Entry> entries) {
    entries_.publish(std::make_unique<std::vector<Entry>>(std::move(entries)));
  }

  const Entry* find(RemoteAddress address) const {
    const std::vector<Entry>* entries = entries_.get();
    if (entries == nullptr) return nullptr;
    const auto next = std::upper_bound(
        entries->begin(), entries->end(), address,
        [](RemoteAddress wanted, const Entry& entry) { return wanted < entry.range.begin; });
    return next != entries->begin() && next[-1].range.contains(address) ? &next[-1] : nullptr;
  }

  GlobalAddress to_global(RemoteAddress address) const override {
    const Entry* entry = find(address);
    if (entry == nullptr) return {address.value};
    Placement& placement = *entry->placement;
    if (!placement.used.load(std::memory_order_relaxed)) placement.used = true;
    return {address.value - entry->module.bias + placement.bias};
  }

 private:
  rcu::Pointer<std::vector<Entry>> entries_;
};

}  // namespace utracefs::probes
