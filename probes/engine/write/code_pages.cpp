#include "probes/engine/write/code_pages.h"

#include <algorithm>

namespace utracefs::probes {

Result<CodePages::Page*> CodePages::page_at(RemoteAddress address) {
  const std::uint64_t start = address.value / kPageSize * kPageSize;
  if (last_ != nullptr && last_->first == start) return &last_->second;
  const auto [entry, is_new] = pages_.try_emplace(start);
  if (is_new) {
    if (const auto read = memory_.read({entry->first}, entry->second.bytes); !read) {
      pages_.erase(entry);
      return read.error();
    }
  }
  last_ = &*entry;
  return &last_->second;
}

bool CodePages::holds(RemoteAddress address, std::span<const std::uint8_t> bytes) {
  while (!bytes.empty()) {
    const std::uint64_t offset = address.value % kPageSize;
    const std::size_t size = std::min(bytes.size(), kPageSize - offset);
    const auto page = page_at(address);
    if (!page ||
        !std::ranges::equal(bytes.first(size), std::span((*page)->bytes).subspan(offset, size))) {
      return false;
    }
    address = address + size;
    bytes = bytes.subspan(size);
  }
  return true;
}

}  // namespace utracefs::probes
