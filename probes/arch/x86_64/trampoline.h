#pragma once

#include <array>
#include <vector>

#include "probes/abi/layout.h"
#include "probes/abi/protocol.h"
#include "probes/arch/x86_64/patch_plan.h"
#include "probes/arch/x86_64/relocate.h"

namespace utracefs::probes {

/// What precedes each trampoline, so that a target's memory alone tells what has been done to it.
struct TrampolineHeader {
  std::uint64_t fingerprint = 0;     ///< Of the module's file.
  std::uint64_t raised_counter = 0;  ///< The one member that changes: see FileLocation.
  PatchPlan plan;
  std::uint32_t site = 0;  ///< Its index, and its kind of hook.
  std::uint32_t size = 0;  ///< With this header.
  RemoteAddress address;   ///< Last, where the agent's unwind information expects it.

  std::uint32_t index() const { return site % agent::kMaxSites; }
  agent::Hook hook() const { return static_cast<agent::Hook>(site >> agent::kHookShift); }
};

/// What a trampoline needs of the agent.
struct AgentLinks {
  RemoteAddress entry_slot;    ///< Within reach; holds the address of the agent's entry.
  RemoteAddress active_sites;  ///< See AgentInfo.
};

/// A trampoline's code calls the agent, unless the site is disabled and has no hook. Then it runs
/// the displaced instructions, either directly or as the callee of a return stub. A hook that
/// precedes a system call is run after those, when the call's registers are final.
struct Trampoline {
  static constexpr std::uint64_t kAlignment = 16;

  /// Of the trampoline whose header is at `header`.
  static RemoteAddress code(RemoteAddress header) { return header + sizeof(TrampolineHeader); }
  static RemoteAddress body(RemoteAddress header);

  /// Appends the header and the code for address `at` to `out`.
  static Result<void> build(TrampolineHeader header, std::span<const std::uint8_t> displaced,
                            RemoteAddress at, AgentLinks links, std::vector<std::uint8_t>& out);
};

/// A few bytes of code, and where they go.
struct Patch {
  RemoteAddress address;
  std::uint8_t size = 0;
  std::array<std::uint8_t, PatchPlan::kJumpSize> bytes{};

  std::span<const std::uint8_t> code() const { return {bytes.data(), size}; }
};

/// Whether a jump or an operand at one address can name the other, with some room to spare.
bool within_reach(RemoteAddress from, RemoteAddress to);

/// The jump that diverts the site of `plan`, in a module at `bias`, and the relay that it needs.
Patch site_patch(const PatchPlan& plan, std::uint64_t bias, RemoteAddress header);
Patch relay_patch(const PatchPlan& plan, std::uint64_t bias, RemoteAddress header);

}  // namespace utracefs::probes
