#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "probes/abi/layout.h"
#include "probes/abi/protocol.h"
#include "probes/arch/x86_64/patch_plan.h"
#include "probes/arch/x86_64/relocate.h"

namespace utracefs::probes {

/// What precedes each trampoline, so that a target's memory alone tells what has been done to it.
struct TrampolineHeader {
  /// What ends the trampoline, once for each guest of its plan.
  struct Guest {
    std::uint32_t index : 24;
    std::uint32_t distance : 8;  ///< From the trampoline's own site.
  };

  /// Tells a file at one place from all other files, and from itself at other places.
  static std::uint64_t load_of(std::uint64_t fingerprint, std::uint64_t bias) {
    return fingerprint + bias;
  }

  std::uint32_t index() const { return site % agent::kMaxSites; }
  agent::Hook hook() const { return static_cast<agent::Hook>(site >> agent::kHookShift); }
  /// `whole` starts with this header. Empty if they do not fit in it.
  std::vector<Guest> guests(std::span<const std::uint8_t> whole) const;
  /// As for a module at bias 0: its site is `address`.
  PatchPlan plan(std::span<const Guest> guests) const;

  std::uint64_t load = 0;
  std::uint32_t site = 0;         ///< Its index, and its kind of hook.
  std::uint16_t size = 0;         ///< With this header.
  std::int16_t relay_offset = 0;  ///< This and the next four are its PatchPlan's.
  std::uint8_t skipped = 0;
  std::uint8_t pushes = 0;
  std::uint8_t length = 0;
  std::uint8_t several = 0;
  std::uint32_t guest_count = 0;
  RemoteAddress address;  ///< Last, where the agent's unwind information expects it.
};

/// What starts an arena. Its trampolines call the agent through it.
struct ArenaHeader {
  std::uint64_t entry = 0;
  std::uint64_t hook_entry = 0;
  std::uint64_t used = 0;  ///< With this header.
  std::uint64_t reserved = 0;
};

/// A trampoline's code calls the agent, unless the site is disabled and has no hook. Then it runs
/// the displaced instructions, either directly or as the callee of a return stub. A hook that
/// precedes a system call is run after those, when the call's registers are final.
struct Trampoline {
  static constexpr std::uint64_t kAlignment = 16;

  /// Of the trampoline whose header is at `header`.
  static RemoteAddress code(RemoteAddress header) { return header + sizeof(TrampolineHeader); }
  static RemoteAddress body(RemoteAddress header);
  /// Where its body calls the agent for the guests of `plan`.
  static Gaps gaps(const PatchPlan& plan);
};

/// The addresses of a file that some trampolines refer to, to within their own size.
struct References {
  void add(References more) {
    *this = {std::min(lowest, more.lowest), std::max(highest, more.highest)};
  }
  bool is_within_reach(RemoteAddress from, std::uint64_t bias) const;

  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

/// A trampoline with its header, for a site of a binary in any process. Building one from it only
/// copies bytes and fills in addresses.
class Blueprint {
 public:
  /// What differs between processes.
  struct Setting {
    RemoteAddress at;
    std::uint64_t bias;
    std::uint32_t index;
    RemoteAddress arena;
    RemoteAddress active_sites;  ///< See AgentInfo.
    std::span<const std::uint32_t> guest_indexes = {};
  };

  /// `displaced` has the instructions that `plan` runs out of line.
  static Result<Blueprint> draw(std::uint64_t fingerprint, const PatchPlan& plan, agent::Hook hook,
                                std::span<const std::uint8_t> displaced);

  const PatchPlan& plan() const { return plan_; }
  agent::Hook hook() const { return hook_; }
  std::size_t size() const;
  References referenced() const { return referenced_; }
  /// Whether it could reach, from `at`, all that it refers to in a module at `bias`.
  bool reaches(RemoteAddress at, std::uint64_t bias) const;
  /// Appends it to `out`.
  void build(const Setting& setting, std::vector<std::uint8_t>& out) const;
  /// Appends the links of one that is built at `offset`, for Shift.
  void add_links(std::size_t offset, std::vector<Link>& links) const;

 private:
  /// Writes the call of the agent for a guest into the gap at `offset`.
  void add_guest(std::size_t offset, ImageAddress guest);

  std::uint64_t fingerprint_ = 0;
  PatchPlan plan_;
  References referenced_;
  agent::Hook hook_ = agent::Hook::kNone;
  /// What follows the prologue, as for a module at bias 0, with the trampoline and its arena at the
  /// site's own address.
  std::vector<std::uint8_t> body_;
  /// Each guest has one of kind kInAgent, in order, at a fixed place in its prologue.
  std::vector<Link> links_;
};

/// A few bytes of code, and where they go.
struct Patch {
  RemoteAddress address;
  std::uint8_t size = 0;
  std::array<std::uint8_t, PatchPlan::kJumpSize> bytes{};

  std::span<const std::uint8_t> code() const { return {bytes.data(), size}; }
};

/// How much further up things are in one process than in another.
struct Shift {
  /// Makes the other's trampolines, or one of its patches, suit this one.
  void apply(std::span<std::uint8_t> trampolines, std::span<const Link> links) const;
  Patch apply(Patch patch) const;

  std::uint64_t module = 0;
  std::uint64_t arena = 0;
  std::uint64_t agent = 0;
};

/// Whether a jump or an operand at one address can name the other, with some room to spare.
bool within_reach(RemoteAddress from, RemoteAddress to);

/// The jump that diverts the site of `plan`, in a module at `bias`, and the relay that it needs.
Patch site_patch(const PatchPlan& plan, std::uint64_t bias, RemoteAddress header);
Patch relay_patch(const PatchPlan& plan, std::uint64_t bias, RemoteAddress header);

}  // namespace utracefs::probes
