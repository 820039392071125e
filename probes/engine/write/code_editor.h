#pragma once

#include <array>
#include <map>

#include "probes/arch/patch.h"
#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// Reads and changes a target's code for one batch, reading each page only once.
class CodeEditor {
 public:
  static constexpr std::uint64_t kPageSize = 4096;

  explicit CodeEditor(const RemoteMemory& memory) : memory_(memory) {}

  /// Whether the target has those bytes there.
  bool holds(RemoteAddress address, std::span<const std::uint8_t> bytes);

  /// Writes a patch that lies in one cache line with one copy of 8 bytes; see LiveWrite.
  Result<void> write(const Patch& patch);
  /// Notes a patch that no thread can be running. It is written by the next commit().
  Result<void> stage(const Patch& patch);
  Result<void> commit();
  void forget() { pages_.clear(); }

 private:
  struct Page {
    std::array<std::uint8_t, kPageSize> bytes;
    std::uint64_t dirty_begin = kPageSize;
    std::uint64_t dirty_end = 0;
  };

  Result<Page*> page_at(RemoteAddress address);

  const RemoteMemory& memory_;
  std::map<std::uint64_t, Page> pages_;
};

}  // namespace utracefs::probes
