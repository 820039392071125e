#pragma once

#include <vector>

#include "probes/abi/hook.h"
#include "probes/code/planner.h"

/// Where in a binary the agent's hooks go. Both functions belong on a worker thread.
namespace utracefs::probes {

struct HookSite {
  ImageAddress address;
  agent::Hook hook = agent::Hook::kNone;
  /// What the agent must assume if the hook cannot be armed.
  agent::Hazards hazards = agent::kNoHazard;
  /// Beside the other hooks. In glibc none needs a pause. plan_patch() gives it again.
  PatchPlan plan;
};

struct Hooks {
  std::vector<HookSite> sites;
  /// What the system calls that no hook fits before could do, and where the first such call is.
  agent::Hazards unhooked = agent::kNoHazard;
  ImageAddress first_unhooked;
};

/// If not, find_hooks() would find nothing, and the binary need not be analysed for its sake.
bool needs_hooks(const Image& image);

Hooks find_hooks(const CodeMap& code);

}  // namespace utracefs::probes
