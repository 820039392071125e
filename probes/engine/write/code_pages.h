#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>

#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// Copies of a target's code, each page of which is read only once.
class CodePages {
 public:
  static constexpr std::uint64_t kPageSize = 4096;

  struct Page {
    std::array<std::uint8_t, kPageSize> bytes;
    /// The part that has been changed since it was read or written.
    std::uint64_t dirty_begin = kPageSize;
    std::uint64_t dirty_end = 0;
  };

  explicit CodePages(const RemoteMemory& memory) : memory_(memory) {}

  /// Whether the target has those bytes there.
  bool holds(RemoteAddress address, std::span<const std::uint8_t> bytes);
  Result<Page*> page_at(RemoteAddress address);
  /// By address. None may be erased.
  std::map<std::uint64_t, Page>& all() { return pages_; }
  void forget() {
    pages_.clear();
    last_ = nullptr;
  }

 private:
  const RemoteMemory& memory_;
  std::map<std::uint64_t, Page> pages_;
  std::pair<const std::uint64_t, Page>* last_ = nullptr;  ///< Mostly the next one too.
};

}  // namespace utracefs::probes
