#pragma once

#include <algorithm>

#include "probes/elf/unwinder.h"
#include "probes/engine/modules/global_symbols.h"
#include "probes/hit.h"

namespace utracefs::probes {

/// One target's modules, as they were when the hit that is being read was made.
class MappedModules final : public AddressSpace {
 public:
  struct Entry {
    GlobalAddress to_global(ImageAddress address) const {
      if (!placement->used.load(std::memory_order_relaxed)) placement->used = true;
      return {address.value + placement->bias};
    }

    Range<RemoteAddress> range;
    Unwinder::Module module;
    std::shared_ptr<Placement> placement;
    std::uint32_t file;  ///< See FileBindings::number.
  };

  void set(std::vector<Entry> entries) {
    entries_ = std::move(entries);
    std::ranges::sort(entries_, {}, [](const Entry& entry) { return entry.range.begin; });
    by_file_.clear();
    for (const Entry& entry : entries_) {
      if (entry.file >= by_file_.size()) by_file_.resize(entry.file + 1);
      by_file_[entry.file] = &entry;
    }
  }

  const Entry* of_file(std::uint32_t file) const {
    return file < by_file_.size() ? by_file_[file] : nullptr;
  }

  const Entry* find(RemoteAddress address) const {
    const auto next = std::ranges::upper_bound(
        entries_, address, {}, [](const Entry& entry) { return entry.range.begin; });
    return next != entries_.begin() && next[-1].range.contains(address) ? &next[-1] : nullptr;
  }

  GlobalAddress to_global(RemoteAddress address) const override {
    const Entry* entry = find(address);
    return entry != nullptr ? entry->to_global({address.value - entry->module.bias})
                            : GlobalAddress{address.value};
  }

 private:
  std::vector<Entry> entries_;
  std::vector<const Entry*> by_file_;
};

}  // namespace utracefs::probes
