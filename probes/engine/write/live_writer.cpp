#include "probes/engine/write/live_writer.h"

#include <algorithm>

#include "probes/ptrace/idle_watch.h"

namespace utracefs::probes {
namespace {

Result<void> explain_tearing(const Result<void>& result) {
  if (result || result.error().code == ESRCH) return result;
  Error error = result.error();
  error.message = "this processor cannot patch code while it runs; " + error.message;
  return error;
}

}  // namespace

void LiveWriter::write(std::vector<Edit> edits, const Prepare& prepare) {
  if (edits.empty()) return;
  if (const auto prepared = editor_.prepare(edits.front().patch.address); !prepared) {
    report(edits, prepared);
    return;
  }
  const auto tail = std::ranges::stable_partition(edits, &Edit::needs_pause);
  const Edits wide(edits.begin(), tail.begin());
  const Edits narrow(tail.begin(), tail.end());
  const bool tears = rules_.live_write != LiveWrite::kWhole;

  if (!wide.empty() && rules_.allow_pause) {
    const Result<void> written = write_paused(tears ? Edits(edits) : wide, prepare);
    report(wide, written);
    // If the pause itself went well, the obstacle was the wide ones' alone.
    if (tears && (written || pauses_ == 0)) {
      report(narrow, explain_tearing(written));
      return;
    }
  } else {
    report(wide,
           Error{EBUSY, "patching it needs a pause of the process, and utracefs/allow_pause is 0",
                 Cause::kUnsafeSite});
  }
  if (narrow.empty()) return;
  if (tears) {
    report(narrow, write_whole(narrow));
  } else {
    write_running(narrow);
  }
}

Result<void> LiveWriter::write_paused(Edits edits, const Prepare& prepare) {
  const auto write_all = [&]() -> Result<void> {
    for (const Edit& edit : edits) UTRACEFS_TRY(editor_.stage(edit.patch));
    return editor_.commit();
  };
  Result<void> written = with_process_paused(process_.pid(), process_.memory(),
                                             [&](PausedProcess& paused) -> Result<void> {
                                               // After an exec, the pid is another program's.
                                               UTRACEFS_TRY(process_.memory().check_alive());
                                               pauses_ += rules_.allow_pause ? 1 : 0;
                                               if (prepare) UTRACEFS_TRY(prepare(paused));
                                               return editor_.editing(paused, write_all);
                                             });
  if (!written) editor_.forget();
  return written;
}

Result<void> LiveWriter::write_whole(Edits edits) {
  // An idle process is held too, since a thread may wake at any moment.
  if (rules_.allow_pause || IdleWatch(process_.pid()).is_still_idle()) {
    return explain_tearing(write_paused(edits));
  }
  return explain_tearing(
      Error{EBUSY, "the process is busy, and utracefs/allow_pause is 0", Cause::kTryAgain});
}

void LiveWriter::write_running(Edits edits) {
  std::vector<Result<void>> results;
  const Result<void> allowed = editor_.editing(edits.front().patch.address, [&] {
    for (const Edit& edit : edits) results.push_back(editor_.write(edit.patch));
    return Result<void>();
  });
  for (std::size_t i = 0; i < edits.size(); ++i)
    report_(edits[i].number, allowed ? results[i] : allowed);
}

void LiveWriter::report(Edits edits, const Result<void>& result) const {
  for (const Edit& edit : edits) report_(edit.number, result);
}

}  // namespace utracefs::probes
