#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "probes/arch/patch.h"
#include "probes/engine/process/process.h"

/// Changes a target's code. All of it blocks, and so runs on a worker thread.
namespace utracefs::probes {

/// How to patch one site of a binary, in any process. It never changes.
struct Recipe {
  Blueprint trampoline;
  std::span<const std::uint8_t> window;  ///< The file's bytes that the plan depends on or replaces.
  std::array<std::uint8_t, PatchPlan::kJumpSize> under_relay{};

  const PatchPlan& plan() const { return trampoline.plan(); }
  Range<ImageAddress> extent() const { return {plan().site, plan().site + window.size()}; }
  /// The bytes that the jump replaces, in a module at `bias`.
  Patch original(std::uint64_t bias) const;
};

struct CodeBatch {
  /// A recipe, at its addresses in this process.
  struct Edit {
    const Recipe* recipe;
    std::uint64_t bias;
    RemoteAddress trampoline;
    bool unentered = false;  ///< No thread can be in the module yet.
    /// It is part of replacing patches that are in use, which must happen all at once; see swap.h.
    bool swapped = false;

    Patch jump() const { return site_patch(recipe->plan(), bias, trampoline); }
    Patch relay() const { return relay_patch(recipe->plan(), bias, trampoline); }
    /// The process goes on if we are killed between two pages, so such a relay is written first.
    bool has_relay_in_other_page() const;
  };
  struct NewTrampoline {
    const Blueprint* blueprint;
    std::uint64_t bias;
    std::uint32_t index;
    std::vector<std::uint32_t> guest_indexes = {};

    Blueprint::Setting setting(RemoteAddress at, RemoteAddress arena, RemoteAddress sites) const {
      return {at, bias, index, arena, sites, guest_indexes};
    }
  };
  /// Trampolines to append to an arena, one after the other.
  struct Addition {
    RemoteAddress arena;
    ArenaHeader header;  ///< As it is before them.
    std::deque<NewTrampoline> trampolines;
  };

  bool is_empty() const { return restores.empty() && patches.empty(); }

  std::vector<Addition> additions;
  RemoteAddress active_sites;  ///< See AgentInfo.
  /// They go first, and their hooks last, since the loader's keeps the other modules in place.
  std::vector<Edit> restores;
  std::vector<Edit> patches;
  bool allow_pause = true;
  LiveWrite live_write = LiveWrite::kTears;
  std::vector<std::shared_ptr<const void>> recipe_owners;
};

struct BatchOutcome {
  /// An edit that was not made, by its position in its list.
  struct Failure {
    std::uint32_t edit;
    Error error;
  };

  bool added_trampolines = false;
  std::vector<Failure> failed_restores;
  std::vector<Failure> failed_patches;
  std::uint64_t writes = 0;  ///< That armed or restored a site.
  std::uint64_t pauses = 0;
};

/// Trampolines and relays go in first, and then each site as a whole, so the code is valid at every
/// moment. A site is patched only if its bytes are the file's, and restored only if they are ours.
/// An edit that fails with kTryAgain may work in a moment.
BatchOutcome write_batch(const Process& process, const CodeBatch& batch);

}  // namespace utracefs::probes
