#pragma once

#include <array>
#include <vector>

#include "probes/abi/layout.h"
#include "probes/base/address.h"
#include "probes/base/rcu.h"
#include "probes/engine/drain/sieve_forms.h"

/// What the strand tells the drain about bindings. The drain reads it under RCU, with no lock.
namespace utracefs::probes {

/// The form of a probe's data, against which each hit is checked.
struct DataLayout {
  std::uint32_t fixed_size = 0;
  std::vector<std::uint16_t> strings;    ///< Where the words that locate strings are.
  std::vector<std::uint16_t> durations;  ///< Where the entry's stamp is, to be made a duration.
};

/// What the drain knows of a probe.
struct HitForm {
  void* cookie = nullptr;
  bool on_return = false;
  DataLayout layout;
  /// Hits that ran no handler or found no room, in all targets. The drain adds to it.
  std::atomic<std::uint64_t> misses = 0;
};

/// What a hit's binding number stands for, with all that most hits need in one place.
struct HitSource {
  HitSource(std::shared_ptr<HitForm> of, std::uint32_t in_file, ImageAddress at)
      : form(std::move(of)),
        address(at),
        cookie(form->cookie),
        file(in_file),
        fixed_size(static_cast<std::uint16_t>(form->layout.fixed_size)),
        lead(form->on_return ? sizeof(RemoteAddress) : 0),
        is_plain(form->layout.strings.empty() && form->layout.durations.empty()) {}

  std::shared_ptr<HitForm> form;
  ImageAddress address;
  void* cookie;
  std::uint32_t file;  ///< See FileBindings::number.
  std::uint16_t fixed_size;
  std::uint8_t lead;  ///< How many bytes precede a hit's data: a return address, or none.
  bool is_plain;      ///< Its data needs no more than a copy.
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

  SieveForms sieves;

 private:
  static constexpr std::uint32_t kPageSize = 1024;
  using Page = std::array<std::atomic<const HitSource*>, kPageSize>;

  std::array<rcu::Pointer<Page>, agent::kMaxBindings / kPageSize> pages_;
  std::atomic<std::uint32_t> limit_ = 0;
};

}  // namespace utracefs::probes
