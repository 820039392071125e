#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "probes/arch/patch.h"
#include "probes/engine/process/process.h"
#include "probes/engine/write/code_pages.h"
#include "probes/ptrace/code_writer.h"
#include "probes/ptrace/pause.h"

namespace utracefs::probes {

/// Reads and changes a target's code for one batch, reading each page only once.
///
/// On some kernels only a tracer can write code. Each write then becomes one for a moment, unless
/// it is made inside editing().
class CodeEditor {
 public:
  static constexpr std::uint64_t kPageSize = CodePages::kPageSize;
  using Work = std::function<Result<void>()>;

  CodeEditor(const Process& process, bool allow_pause)
      : process_(process), allow_pause_(allow_pause) {}

  /// Calls `work`, perhaps on another thread, with the right to write. `code` is an address that it
  /// may write to. An error says which right is missing.
  Result<void> editing(RemoteAddress code, const Work& work);
  /// The same, with the right that a pause gives. Call prepare() before the pause.
  Result<void> editing(PausedProcess& paused, const Work& work);
  Result<void> prepare(RemoteAddress code);

  /// Inside editing().
  CodeAccess access() const { return access_.value_or(CodeAccess::kPoke); }
  bool holds(RemoteAddress address, std::span<const std::uint8_t> bytes) {
    return pages_.holds(address, bytes);
  }

  /// Writes a patch that lies in one cache line with one copy of 8 bytes; see LiveWrite.
  Result<void> write(const Patch& patch);
  /// Notes a patch that no thread can be running. It is written by the next commit().
  Result<void> stage(const Patch& patch);
  Result<void> commit();
  /// Writes bytes that no code leads to yet, and that holds() is never asked about.
  Result<void> append(RemoteAddress address, std::span<const std::uint8_t> bytes);
  /// Drops the pages that it has read, and what is staged.
  void forget();

 private:
  Result<void> with_writer(const CodeWriter& writer, const Work& work);
  Result<void> write_staged();

  const Process& process_;
  bool allow_pause_;
  std::optional<CodeAccess> access_;
  const CodeWriter* writer_ = nullptr;  ///< Inside editing().
  std::vector<Patch> staged_;
  CodePages pages_{process_.memory()};
};

}  // namespace utracefs::probes
