#include "probes/engine/write/swap.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "probes/engine/process/shared_memory.h"

namespace utracefs::probes {
namespace {

class PatchSwap {
 public:
  explicit PatchSwap(const SwapSetting& setting) : setting_(setting), editor_(setting.editor) {
    const auto is_swapped = std::mem_fn(&CodeBatch::Edit::swapped);
    std::ranges::copy_if(setting.batch.restores, std::back_inserter(old_), is_swapped);
    std::ranges::copy_if(setting.batch.patches, std::back_inserter(new_), is_swapped);
  }

  Result<void> run(std::uint64_t& pauses) {
    const RemoteAddress code = new_.front().jump().address;
    const Result<void> possible = stage_way_clear();
    editor_.forget();
    UTRACEFS_TRY(possible);
    const auto work = [this] { return write(); };
    if (std::ranges::all_of(new_, &CodeBatch::Edit::unentered)) return editor_.editing(code, work);
    if (!setting_.batch.allow_pause) {
      return Error{EBUSY,
                   "sharing the patch of the probe beside it needs a pause of the process, and "
                   "utracefs/allow_pause is 0",
                   Cause::kUnsafeSite};
    }
    UTRACEFS_TRY(editor_.prepare(code));
    const Process& process = setting_.process;
    barrier_in_targets();  // no core may fetch a new trampoline's old bytes
    return with_process_paused(process.pid(), process.memory(),
                               [&](PausedProcess& paused) -> Result<void> {
                                 // After an exec, the pid is another program's.
                                 UTRACEFS_TRY(process.memory().check_alive());
                                 ++pauses;
                                 UTRACEFS_TRY(move_threads(paused));
                                 return editor_.editing(paused, work);
                               });
  }

 private:
  /// Stages the file's bytes in place of the old jumps, and the new relays.
  Result<void> stage_way_clear() {
    for (const CodeBatch::Edit& edit : old_) {
      const Patch jump = edit.jump();
      if (editor_.holds(jump.address, jump.code())) {
        UTRACEFS_TRY(editor_.stage(edit.recipe->original(edit.bias)));
      }
    }
    for (const CodeBatch::Edit& edit : new_) UTRACEFS_TRY(setting_.prepare(edit));
    return {};
  }

  /// In two steps, so that the code is valid wherever our death stops it.
  Result<void> write() {
    UTRACEFS_TRY(stage_way_clear());
    UTRACEFS_TRY(editor_.commit());
    for (const CodeBatch::Edit& edit : new_) UTRACEFS_TRY(editor_.stage(edit.jump()));
    return editor_.commit();
  }

  Result<void> move_threads(PausedProcess& paused) const {
    SwapSetting::ThreadMoves moves;
    for (const CodeBatch::Edit& edit : new_) setting_.add_ways_out(edit, moves);
    // A thread that has passed an old site is owed its hit, which only the old jump gives.
    std::set<RemoteAddress> owed;
    for (const CodeBatch::Edit& edit : old_) {
      const RemoteAddress jump = edit.jump().address;
      for (std::uint64_t back = 1; back < edit.recipe->plan().skipped; ++back) {
        owed.insert(jump - back);
      }
      if (edit.recipe->plan().skipped != 0) moves[jump] = Trampoline::code(edit.trampoline);
    }
    // An old site's own address is left on the stack by each of its hits.
    StrayAddresses strays;
    for (const auto& [from, to] : moves) {
      const auto is_its_site = [address = from.value](const CodeBatch::Edit& edit) {
        return edit.recipe->plan().site.value + edit.bias == address;
      };
      if (std::ranges::none_of(old_, is_its_site)) strays.watch(from);
    }
    bool is_owed = false;
    const auto move = [&](RemoteAddress address) {
      const auto found = moves.find(address);
      is_owed = is_owed || owed.contains(address);
      return found != moves.end() && !owed.contains(address) ? found->second : address;
    };
    UTRACEFS_TRY(paused.move_threads(move, &strays));
    if (!is_owed) return {};
    return Error{EBUSY, "a thread stands in the patch of the probe beside it", Cause::kTryAgain};
  }

  const SwapSetting& setting_;
  CodeEditor& editor_;
  std::vector<CodeBatch::Edit> old_;
  std::vector<CodeBatch::Edit> new_;
};

}  // namespace

void swap_patches(const SwapSetting& setting, const Result<void>& added, BatchOutcome& outcome) {
  if (std::ranges::none_of(setting.batch.patches, &CodeBatch::Edit::swapped)) return;
  const Result<void> result = added ? PatchSwap(setting).run(outcome.pauses) : added;
  if (!result) setting.editor.forget();
  const auto note = [&](const std::vector<CodeBatch::Edit>& edits,
                        std::vector<BatchOutcome::Failure>& failures) {
    for (std::uint32_t i = 0; i < edits.size(); ++i) {
      if (edits[i].swapped && !result) failures.push_back({i, result.error()});
      if (edits[i].swapped && result) ++outcome.writes;
    }
  };
  note(setting.batch.restores, outcome.failed_restores);
  note(setting.batch.patches, outcome.failed_patches);
}

}  // namespace utracefs::probes
