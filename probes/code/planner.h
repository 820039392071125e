#pragma once

#include <functional>
#include <optional>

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
/// kNotInstructionBoundary, or with kUnsafeSite and the reason.
Result<PatchPlan> plan_patch(const CodeMap& code, ImageAddress site, const Neighbours& neighbours);

/// The first instruction of `function` that takes a plain jump without a pause, if it is reached
/// from the entry without a branch, call or system call.
std::optional<ImageAddress> first_plain_site(const CodeMap& code, ImageAddress function);

}  // namespace utracefs::probes
