#include "probes/engine/targets/hook_sites.h"

namespace utracefs::probes {
namespace {

struct HookSite {
  std::string_view function;
  agent::Hook hook;
  /// Whether it does its job anywhere in the function, and so need not crowd the entry.
  bool anywhere = false;
};

constexpr HookSite kHookSites[] = {
    {"_dl_debug_state", agent::Hook::kLoaderState},
    {"_dl_catch_exception", agent::Hook::kLoaderCall},
    {"prctl", agent::Hook::kPrctl},
    {"syscall", agent::Hook::kSyscall},
    {"mprotect", agent::Hook::kMprotect},
    {"setrlimit", agent::Hook::kSetLimit},
    {"prlimit", agent::Hook::kSetLimit},
    {"mlockall", agent::Hook::kLockMemory},
    {"vfork", agent::Hook::kVfork, true},
    {"posix_spawn", agent::Hook::kVfork},
    {"posix_spawnp", agent::Hook::kVfork},
};

}  // namespace

bool has_hook_sites(const Module& module) {
  const std::string_view soname = module.image().soname();
  return soname == "libc.so.6" || soname == "ld-linux-x86-64.so.2";
}

void add_hooks(const Module& module, Patcher& patcher) {
  const auto needs_no_pause = [&](ImageAddress address) {
    const auto plan = patcher.check({&module, address});
    return plan && !plan->needs_pause();
  };
  for (const auto& [function, hook, anywhere] : kHookSites) {
    const auto symbol = module.image().find(function);
    if (!symbol) continue;
    const ImageAddress entry = (*symbol)->address;
    std::optional<ImageAddress> site;
    if (needs_no_pause(entry)) site = entry;
    for (std::uint64_t at = PatchPlan::kJumpSize; anywhere && !site && at < (*symbol)->size; ++at) {
      if (needs_no_pause(entry + at)) site = entry + at;
    }
    if (!site) site = first_plain_site(*module.binary->code, entry);
    if (site) static_cast<void>(patcher.add_hook({&module, *site}, hook));
  }
}

}  // namespace utracefs::probes
