#include "probes/engine/write/code_editor.h"

#include <algorithm>

namespace utracefs::probes {

Result<CodeEditor::Page*> CodeEditor::page_at(RemoteAddress address) {
  const auto [entry, is_new] = pages_.try_emplace(address.value / kPageSize * kPageSize);
  if (is_new) {
    if (const auto read = memory_.read({entry->first}, entry->second.bytes); !read) {
      pages_.erase(entry);
      return read.error();
    }
  }
  return &entry->second;
}

bool CodeEditor::holds(RemoteAddress address, std::span<const std::uint8_t> bytes) {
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

Result<void> CodeEditor::write(const Patch& patch) {
  const auto page = page_at(patch.address);
  if (!page) return page.error();
  const std::uint64_t offset = patch.address.value % kPageSize;
  std::ranges::copy(patch.code(), &(*page)->bytes[offset]);
  // Where the kernel copies eight bytes in one store, it copies five in two.
  constexpr std::uint64_t kWord = 8;
  const std::uint64_t line_end = (offset / PatchPlan::kCacheLine + 1) * PatchPlan::kCacheLine;
  const std::uint64_t start = std::min(offset, line_end - kWord);
  return memory_.write(patch.address - (offset - start),
                       std::span((*page)->bytes).subspan(start, kWord));
}

Result<void> CodeEditor::stage(const Patch& patch) {
  for (std::uint64_t i = 0; i < patch.size; ++i) {
    const auto page = page_at(patch.address + i);
    if (!page) return page.error();
    const std::uint64_t offset = (patch.address.value + i) % kPageSize;
    (*page)->bytes[offset] = patch.bytes[i];
    (*page)->dirty_begin = std::min((*page)->dirty_begin, offset);
    (*page)->dirty_end = std::max((*page)->dirty_end, offset + 1);
  }
  return {};
}

Result<void> CodeEditor::commit() {
  for (auto& [start, page] : pages_) {
    if (page.dirty_end == 0) continue;
    const std::uint64_t begin = std::exchange(page.dirty_begin, kPageSize);
    const std::uint64_t end = std::exchange(page.dirty_end, 0);
    UTRACEFS_TRY(memory_.write({start + begin}, std::span(page.bytes).subspan(begin, end - begin)));
  }
  return {};
}

}  // namespace utracefs::probes
