#pragma once

#include <functional>
#include <map>

#include "probes/engine/write/batch.h"
#include "probes/engine/write/code_editor.h"

namespace utracefs::probes {

/// What swap_patches needs of the batch that is being written.
struct SwapSetting {
  using ThreadMoves = std::map<RemoteAddress, RemoteAddress>;

  const Process& process;
  const CodeBatch& batch;
  CodeEditor& editor;
  /// Checks that a patch's bytes are the file's, and stages its relay.
  std::function<Result<void>(const CodeBatch::Edit&)> prepare;
  /// Says where the threads inside a patch must go.
  std::function<void(const CodeBatch::Edit&, ThreadMoves&)> add_ways_out;
};

/// Makes the batch's `swapped` restores and patches in one pause, so that a site which changes
/// patches misses no hit. If that fails, or the trampolines were not `added`, the old ones stay.
void swap_patches(const SwapSetting& setting, const Result<void>& added, BatchOutcome& outcome);

}  // namespace utracefs::probes
