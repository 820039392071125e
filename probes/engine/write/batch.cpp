#include "probes/engine/write/batch.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "probes/engine/process/shared_memory.h"
#include "probes/engine/write/live_writer.h"
#include "probes/engine/write/swap.h"

namespace utracefs::probes {
namespace {

using Edit = CodeBatch::Edit;

/// Where a thread that is about to run an instruction inside the patch must go instead.
void add_ways_out(const Edit& edit, std::map<RemoteAddress, RemoteAddress>& moves) {
  const PatchPlan& plan = edit.recipe->plan();
  const RemoteAddress start{plan.site.value + edit.bias};
  const RemoteAddress body = Trampoline::body(edit.trampoline);
  const auto code =
      relocate(edit.recipe->window.first(plan.length), start, body, Trampoline::gaps(plan));
  if (!code) return;
  for (const RelocatedCode::Origin origin : code->origins) {
    if (origin.original > plan.skipped && origin.original < plan.length) {
      moves[start + origin.original] = body + origin.relocated;
    }
  }
}

bool covers_any(const Edit& edit, const std::set<RemoteAddress>& addresses) {
  const RemoteAddress start{edit.recipe->plan().site.value + edit.bias};
  const auto first = addresses.upper_bound(start);
  return first != addresses.end() && *first < start + edit.recipe->plan().length;
}

class BatchWriter {
 public:
  BatchWriter(const Process& process, const CodeBatch& batch)
      : process_(process), batch_(batch), editor_(process, batch.allow_pause) {}

  BatchOutcome write() {
    restore_all();
    if (batch_.patches.empty()) return std::move(outcome_);
    std::vector<std::uint32_t> unentered;
    std::vector<std::uint32_t> live;
    for (std::uint32_t i = 0; i < batch_.patches.size(); ++i) {
      if (batch_.patches[i].swapped) continue;
      (batch_.patches[i].unentered ? unentered : live).push_back(i);
    }
    const auto write_unreached = [&]() -> Result<void> {
      UTRACEFS_TRY(add_trampolines());
      patch_unentered(unentered);
      return {};
    };
    const Result<void> added =
        batch_.additions.empty() && unentered.empty()
            ? Result<void>()
            : editor_.editing(batch_.patches.front().jump().address, write_unreached);
    outcome_.added_trampolines = static_cast<bool>(added);
    if (added) {
      patch_live(live);
    } else {
      for (const std::uint32_t i : unentered) note_patch(i, added);
      for (const std::uint32_t i : live) note_patch(i, added);
    }
    swap_patches(
        {process_, batch_, editor_, std::bind_front(&BatchWriter::prepare, this), add_ways_out},
        added, outcome_);
    return std::move(outcome_);
  }

 private:
  void note(std::vector<BatchOutcome::Failure>& failures, std::uint32_t edit,
            const Result<void>& result) {
    if (result) {
      ++outcome_.writes;
    } else {
      failures.push_back({edit, result.error()});
    }
  }
  void note_patch(std::uint32_t edit, const Result<void>& result) {
    note(outcome_.failed_patches, edit, result);
  }

  void write_live(std::vector<LiveWriter::Edit> edits, std::vector<BatchOutcome::Failure>& failures,
                  const LiveWriter::Prepare& prepare = nullptr) {
    std::ranges::sort(edits, {}, [](const LiveWriter::Edit& edit) { return edit.patch.address; });
    LiveWriter writer(
        process_, editor_, {batch_.allow_pause, batch_.live_write},
        [&](std::uint32_t edit, const auto& result) { note(failures, edit, result); });
    writer.write(std::move(edits), prepare);
    outcome_.pauses += writer.pauses();
  }

  void restore_all() {
    std::vector<LiveWriter::Edit> probes;
    std::vector<LiveWriter::Edit> hooks;
    probes.reserve(batch_.restores.size());
    for (std::uint32_t i = 0; i < batch_.restores.size(); ++i) {
      const Edit& edit = batch_.restores[i];
      if (edit.swapped) continue;
      const Patch jump = edit.jump();
      const Patch original = edit.recipe->original(edit.bias);
      if (editor_.holds(jump.address, jump.code())) {
        // A jump is one instruction however many it replaced, so no thread is inside it.
        const bool is_hook = edit.recipe->trampoline.hook() != agent::Hook::kNone;
        (is_hook ? hooks : probes).push_back({i, original, edit.recipe->plan().straddles_line()});
      } else if (editor_.holds(jump.address + 1, jump.code().subspan(1)) &&
                 !editor_.holds(jump.address, original.code())) {
        // Under a debugger's breakpoint the jump will come back, and must still be ours then.
        outcome_.failed_restores.push_back(
            {i, {EBUSY, "a debugger has a breakpoint on a probed instruction"}});
      }
    }
    std::vector<BatchOutcome::Failure>& failures = outcome_.failed_restores;
    write_live(std::move(probes), failures);
    if (const std::optional<Error> obstacle = passing_obstacle()) {
      for (const LiveWriter::Edit& hook : hooks) failures.push_back({hook.number, *obstacle});
    } else {
      write_live(std::move(hooks), failures);
    }
  }

  /// Why a site could not be restored now, but may be in a moment.
  std::optional<Error> passing_obstacle() const {
    for (const BatchOutcome::Failure& failure : outcome_.failed_restores) {
      if (failure.error.cause == Cause::kTryAgain) return failure.error;
    }
    return std::nullopt;
  }

  /// An arena's header is written last. So whatever becomes of the engine, a forked child or a
  /// later engine finds only whole trampolines.
  Result<void> add_trampolines() {
    constexpr std::size_t kBytesPerWrite = 64 << 10;
    std::vector<std::uint8_t> bytes;
    for (const CodeBatch::Addition& addition : batch_.additions) {
      ArenaHeader header = addition.header;
      for (const CodeBatch::NewTrampoline& next : addition.trampolines) {
        const RemoteAddress start = addition.arena + header.used;
        next.blueprint->build(
            next.setting(start + bytes.size(), addition.arena, batch_.active_sites), bytes);
        if (bytes.size() < kBytesPerWrite && &next != &addition.trampolines.back()) continue;
        UTRACEFS_TRY(editor_.append(start, bytes));
        header.used += bytes.size();
        bytes.clear();
      }
      UTRACEFS_TRY(editor_.append(addition.arena,
                                  {reinterpret_cast<const std::uint8_t*>(&header), sizeof header}));
    }
    return {};
  }

  /// Checks that the site's bytes are the file's, and stages its relay.
  Result<void> prepare(const Edit& edit) {
    const Recipe& recipe = *edit.recipe;
    const Patch relay = edit.relay();
    const bool has_relay =
        recipe.plan().relay_offset == 0 || editor_.holds(relay.address, relay.code());
    if (editor_.holds({recipe.plan().site.value + edit.bias}, recipe.window) &&
        (has_relay || editor_.holds(relay.address, recipe.under_relay))) {
      return has_relay ? Result<void>() : editor_.stage(relay);
    }
    return passing_obstacle().value_or(Error{
        EBUSY, "the code there is not the file's; a debugger or another tracer may have changed it",
        Cause::kUnsafeSite});
  }

  /// Those that pass have their relays staged.
  std::vector<std::uint32_t> prepare_all(std::span<const std::uint32_t> edits) {
    std::vector<std::uint32_t> ready;
    ready.reserve(edits.size());
    for (const std::uint32_t i : edits) {
      if (const auto prepared = prepare(batch_.patches[i]); prepared) {
        ready.push_back(i);
      } else {
        note_patch(i, prepared);
      }
    }
    return ready;
  }

  /// It goes a few pages at a time, which keeps them in the cache.
  void patch_unentered(std::span<const std::uint32_t> edits) {
    constexpr std::size_t kSitesPerStep = 128;
    for (; !edits.empty(); edits = edits.subspan(std::min(edits.size(), kSitesPerStep))) {
      const auto ready = prepare_all(edits.first(std::min(edits.size(), kSitesPerStep)));
      const Result<void> written = write_held(ready);
      for (const std::uint32_t i : ready) note_patch(i, written);
      editor_.forget();
    }
  }

  Result<void> write_held(std::span<const std::uint32_t> edits) {
    const auto is_apart = [&](std::uint32_t i) {
      return batch_.patches[i].has_relay_in_other_page();
    };
    if (std::ranges::any_of(edits, is_apart)) UTRACEFS_TRY(editor_.commit());
    for (const std::uint32_t i : edits) UTRACEFS_TRY(editor_.stage(batch_.patches[i].jump()));
    return editor_.commit();
  }

  void patch_live(std::span<const std::uint32_t> edits) {
    const std::vector<std::uint32_t> ready = prepare_all(edits);
    if (ready.empty()) return;
    if (const auto relays = editor_.commit(); !relays) {
      for (const std::uint32_t i : ready) note_patch(i, relays);
      return;
    }
    barrier_in_targets();  // no core may fetch a trampoline's or a relay's old bytes
    for (std::vector<std::uint32_t> left = ready; !left.empty();) left = write_jumps(left);
    barrier_in_targets();  // nor a site's, once we have said that it is armed
  }

  /// Returns the edits that have failed only for another's stray address.
  std::vector<std::uint32_t> write_jumps(std::span<const std::uint32_t> edits) {
    std::vector<LiveWriter::Edit> jumps;
    jumps.reserve(edits.size());
    std::map<RemoteAddress, RemoteAddress> moves;
    for (const std::uint32_t i : edits) {
      const Edit& edit = batch_.patches[i];
      jumps.push_back({i, edit.jump(), edit.recipe->plan().needs_pause()});
      if (jumps.back().needs_pause) add_ways_out(edit, moves);
    }
    std::optional<StrayAddresses> strays;
    const auto move_threads = [&](PausedProcess& process) {
      strays.emplace();
      for (const auto& [from, to] : moves) strays->watch(from);
      const auto move = [&moves](RemoteAddress address) {
        const auto found = moves.find(address);
        return found != moves.end() ? found->second : address;
      };
      return process.move_threads(move, &*strays);
    };
    std::vector<BatchOutcome::Failure> failures;
    write_live(std::move(jumps), failures, move_threads);

    std::vector<std::uint32_t> innocent;
    for (BatchOutcome::Failure& failure : failures) {
      const bool has_strays = strays && !strays->found().empty();
      if (has_strays && !covers_any(batch_.patches[failure.edit], strays->found())) {
        innocent.push_back(failure.edit);
      } else {
        outcome_.failed_patches.push_back(std::move(failure));
      }
    }
    return innocent;
  }

  const Process& process_;
  const CodeBatch& batch_;
  CodeEditor editor_;
  BatchOutcome outcome_;
};

}  // namespace

Patch Recipe::original(std::uint64_t bias) const {
  Patch patch = site_patch(plan(), bias, {});
  std::ranges::copy(window.subspan(plan().skipped, patch.size), patch.bytes.begin());
  return patch;
}

bool CodeBatch::Edit::has_relay_in_other_page() const {
  const PatchPlan& plan = recipe->plan();
  const auto page = [](ImageAddress address) { return address.value / CodeEditor::kPageSize; };
  return plan.relay_offset != 0 && (page(plan.relay().begin) != page(plan.patch().begin) ||
                                    page(plan.relay().end - 1) != page(plan.patch().begin));
}

BatchOutcome write_batch(const Process& process, const CodeBatch& batch) {
  return BatchWriter(process, batch).write();
}

}  // namespace utracefs::probes
