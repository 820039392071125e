#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "probes/sieve.h"

namespace utracefs::probes {

/// What the drain knows of the sieve of one binding.
struct SieveForm {
  std::shared_ptr<const Sieve> sieve;
  std::uint64_t serial = 0;
  /// Set once no handler can be running it, so that its cells are final.
  std::atomic<bool> is_over = false;
};

/// The sieves that handlers may be running, by serial number. For any thread.
class SieveForms {
 public:
  std::shared_ptr<SieveForm> add(std::shared_ptr<const Sieve> sieve) {
    auto form = std::make_shared<SieveForm>();
    form->sieve = std::move(sieve);
    const std::scoped_lock lock(mutex_);
    form->serial = ++last_serial_;
    forms_.emplace(form->serial, form);
    return form;
  }
  void remove(SieveForm& form) {
    form.is_over = true;
    const std::scoped_lock lock(mutex_);
    forms_.erase(form.serial);
  }
  /// Null if there is none.
  std::shared_ptr<const SieveForm> find(std::uint64_t serial) const {
    const std::scoped_lock lock(mutex_);
    const auto found = forms_.find(serial);
    return found != forms_.end() ? found->second : nullptr;
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::shared_ptr<SieveForm>> forms_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace utracefs::probes
