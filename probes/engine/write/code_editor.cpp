#include "probes/engine/write/code_editor.h"

#include <algorithm>
#include <utility>

namespace utracefs::probes {

Result<void> CodeEditor::prepare(RemoteAddress code) {
  if (access_) return {};
  const Result<CodeAccess> access = find_code_access(process_.pid(), process_.memory(), code);
  UTRACEFS_TRY(access);
  access_ = *access;
  return {};
}

Result<void> CodeEditor::with_writer(const CodeWriter& writer, const Work& work) {
  writer_ = &writer;
  Result<void> result = work();
  writer_ = nullptr;
  return result;
}

Result<void> CodeEditor::editing(RemoteAddress code, const Work& work) {
  if (writer_ != nullptr) return work();
  UTRACEFS_TRY(prepare(code));
  return with_code_writer(process_.pid(), process_.memory(), access_.value_or(CodeAccess::kPoke),
                          allow_pause_ ? RunningThreads::kMayStop : RunningThreads::kMustRun,
                          [&](const CodeWriter& writer) { return with_writer(writer, work); });
}

Result<void> CodeEditor::editing(PausedProcess& paused, const Work& work) {
  const Result<CodeWriter> writer = paused.code_writer(access_.value_or(CodeAccess::kPoke));
  UTRACEFS_TRY(writer);
  return with_writer(*writer, work);
}

Result<void> CodeEditor::append(RemoteAddress address, std::span<const std::uint8_t> bytes) {
  return editing(address, [&] { return writer_->write(address, bytes); });
}

void CodeEditor::forget() {
  pages_.forget();
  staged_.clear();
}

Result<void> CodeEditor::write(const Patch& patch) {
  const auto page = pages_.page_at(patch.address);
  if (!page) return page.error();
  const std::uint64_t offset = patch.address.value % kPageSize;
  std::ranges::copy(patch.code(), &(*page)->bytes[offset]);
  // Where the kernel copies eight bytes in one store, it copies five in two.
  constexpr std::uint64_t kWord = 8;
  const std::uint64_t line_end = (offset / PatchPlan::kCacheLine + 1) * PatchPlan::kCacheLine;
  const std::uint64_t start = std::min(offset, line_end - kWord);
  Result<void> written =
      append(patch.address - (offset - start), std::span((*page)->bytes).subspan(start, kWord));
  if (!written) forget();
  return written;
}

Result<void> CodeEditor::stage(const Patch& patch) {
  for (std::uint64_t done = 0; done < patch.size;) {
    const auto page = pages_.page_at(patch.address + done);
    if (!page) return page.error();
    const std::uint64_t offset = (patch.address.value + done) % kPageSize;
    const std::uint64_t size = std::min(patch.size - done, kPageSize - offset);
    std::ranges::copy(patch.code().subspan(done, size), &(*page)->bytes[offset]);
    (*page)->dirty_begin = std::min((*page)->dirty_begin, offset);
    (*page)->dirty_end = std::max((*page)->dirty_end, offset + size);
    done += size;
  }
  staged_.push_back(patch);
  return {};
}

Result<void> CodeEditor::commit() {
  if (staged_.empty()) return {};
  Result<void> written = editing(staged_.front().address, [&] { return write_staged(); });
  staged_.clear();
  if (!written) forget();
  return written;
}

// Either way each patch takes one call, so that our death cannot leave a part of one.
Result<void> CodeEditor::write_staged() {
  const bool by_patch = writer_->writes_word_by_word();
  for (auto& [start, page] : pages_.all()) {
    const std::uint64_t begin = std::exchange(page.dirty_begin, kPageSize);
    const std::uint64_t end = std::exchange(page.dirty_end, 0);
    if (end == 0 || by_patch) continue;
    UTRACEFS_TRY(
        writer_->write({start + begin}, std::span(page.bytes).subspan(begin, end - begin)));
  }
  if (!by_patch) return {};
  for (const Patch& patch : staged_) UTRACEFS_TRY(writer_->write(patch.address, patch.code()));
  return {};
}

}  // namespace utracefs::probes
