#include "probes/engine/write/live_writer.h"

#include <algorithm>

#include "probes/ptrace/idle_watch.h"

namespace utracefs::probes {

void LiveWriter::write(std::vector<Edit> edits, const Prepare& prepare) {
  const auto tail = std::ranges::stable_partition(edits, &Edit::needs_pause);
  const Edits wide(edits.begin(), tail.begin());
  const Edits narrow(tail.begin(), tail.end());
  const bool all_pause = rules_.live_write != LiveWrite::kWhole;
  const Edits paused = all_pause ? Edits(edits) : wide;

  if (!all_pause) write_running(narrow);
  if (paused.empty()) return;
  const Result<void> written = write_paused(paused, wide.empty() ? nullptr : prepare);
  if (written || !all_pause || written.error().code == ESRCH) {
    report(paused, written);
    return;
  }
  report(wide, written);
  if (!narrow.empty()) write_unpaused(narrow, written.error());
}

Result<void> LiveWriter::write_paused(Edits edits, const Prepare& prepare) {
  if (!rules_.allow_pause) {
    return Error{EBUSY, "patching it needs a pause of the process, and utracefs/allow_pause is 0",
                 Cause::kUnsafeSite};
  }
  return with_process_paused(process_.pid(), process_.memory(),
                             [&](PausedProcess& process) -> Result<void> {
                               // After an exec, the pid is another program's.
                               if (!process_.is_running()) return Error{ESRCH, "it has gone"};
                               ++pauses_;
                               if (prepare) UTRACEFS_TRY(prepare(process));
                               return write_together(edits);
                             });
}

void LiveWriter::write_unpaused(Edits edits, const Error& obstacle) {
  if (rules_.live_write != LiveWrite::kTears) {
    write_running(edits);
    return;
  }
  Edits left = edits;
  Result<void> result = write_while_idle(left);
  if (result && !left.empty() && rules_.allow_pause) {
    // The obstacle may be one sleeping thread among busy ones.
    static_cast<void>(with_most_threads_paused(process_.pid(), process_.memory(), [&] {
      ++pauses_;
      return result = write_while_idle(left);
    }));
  }
  report(edits.first(edits.size() - left.size()), {});
  report(left, result ? Error{EBUSY,
                              "this processor cannot patch code while it runs; " + obstacle.message,
                              Cause::kTryAgain}
                      : result);
}

// It looks again before each page, so a write follows the look by microseconds.
Result<void> LiveWriter::write_while_idle(Edits& left) {
  const auto page_of = [](const Edit& edit) {
    return edit.patch.address.value / CodeEditor::kPageSize;
  };
  const auto on_other_page = [&](const Edit& edit) { return page_of(edit) != page_of(left[0]); };
  for (const IdleWatch watch(process_.pid()); !left.empty() && watch.is_still_idle();) {
    const Edits page(left.begin(), std::ranges::find_if(left, on_other_page));
    UTRACEFS_TRY(write_together(page));
    left = left.subspan(page.size());
  }
  return {};
}

void LiveWriter::write_running(Edits edits) {
  for (const Edit& edit : edits) report_(edit.number, editor_.write(edit.patch));
}

Result<void> LiveWriter::write_together(Edits edits) {
  for (const Edit& edit : edits) UTRACEFS_TRY(editor_.stage(edit.patch));
  return editor_.commit();
}

void LiveWriter::report(Edits edits, const Result<void>& result) const {
  for (const Edit& edit : edits) report_(edit.number, result);
}

}  // namespace utracefs::probes
