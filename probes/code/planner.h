#pragma once

#include <functional>
#include <optional>

#include "probes/abi/hook.h"
#include "probes/arch/patch.h"
#include "probes/code/code_map.h"

/// Chooses how to patch an instruction, or says why no way is safe.
namespace utracefs::probes {

/// What other sites in the same process rule out.
struct Neighbours {
  /// Whether any of these bytes belongs to another site or relay.
  std::function<bool(Range<ImageAddress>)> taken;
  /// Whether a trampoline, even one no longer in use, may resume at one of these addresses, or
  /// another probe wants one of them as its site.
  std::function<bool(Range<ImageAddress>)> entered;
};

/// The best plan for `site`: one that needs no pause, if there is any. Fails with EILSEQ and
/// kNotInstructionBoundary, or with kUnsafeSite and the reason. For a hook that precedes a system
/// call, the plan is stretched to resume at that call.
Result<PatchPlan> plan_patch(const CodeMap& code, ImageAddress site, const Neighbours& neighbours,
                             agent::Hook hook = agent::Hook::kNone);

/// The most bytes from a hook's site to its system call.
inline constexpr std::uint64_t kMaxHookLength = 48;

/// The system call that a straight line leads to from `site`, if there is no other way to it.
std::optional<ImageAddress> system_call_after(const CodeMap& code, ImageAddress site);

/// The first instruction of `function` that takes a plain jump without a pause, if it is reached
/// from the entry without a branch, call or system call.
std::optional<ImageAddress> first_plain_site(const CodeMap& code, ImageAddress function);

}  // namespace utracefs::probes
