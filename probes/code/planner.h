#pragma once

#include <functional>
#include <optional>
#include <vector>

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

/// What plan_patch fails with if only its neighbours are to blame.
Error another_probe_is_in_the_way();

/// The most bytes that one plan may displace or cover.
inline constexpr std::uint64_t kLongestWindow = 64;

/// The best plan for `site` whose trampoline also runs the instruction at `last`, which control
/// must be able to reach only through `site`. Where it can, it resumes no less than a long jump
/// after its own, so that a later patch nearby need not avoid that address.
Result<PatchPlan> plan_patch_through(const CodeMap& code, ImageAddress site, ImageAddress last,
                                     const Neighbours& neighbours);

/// Where a patch that serves `site` might start: there, and then at each earlier instruction that
/// all ways to it lead through.
std::vector<ImageAddress> possible_hosts(const CodeMap& code, ImageAddress site);

/// Whether some patch could serve `site` if there were no others. Fails as plan_patch does.
Result<void> check_site_alone(const CodeMap& code, ImageAddress site);

/// The most bytes from a hook's site to its system call.
inline constexpr std::uint64_t kMaxHookLength = 48;

/// The system call that a straight line leads to from `site`, if there is no other way to it.
std::optional<ImageAddress> system_call_after(const CodeMap& code, ImageAddress site);

/// The first instruction of `function` that takes a plain jump without a pause, if it is reached
/// from the entry without a branch, call or system call.
std::optional<ImageAddress> first_plain_site(const CodeMap& code, ImageAddress function);

}  // namespace utracefs::probes
