#include "probes/engine/hook_sites.h"

namespace utracefs::probes {
namespace {

struct HookSite {
  std::string_view function;
  agent::Hook hook;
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
    {"vfork", agent::Hook::kVfork},
    {"posix_spawn", agent::Hook::kVfork},
    {"posix_spawnp", agent::Hook::kVfork},
};

}  // namespace

bool has_hook_sites(const Module& module) {
  const std::string_view soname = module.image().soname();
  return soname == "libc.so.6" || soname == "ld-linux-x86-64.so.2";
}

void add_hooks(const Module& module, Patcher& patcher) {
  for (const auto& [function, hook] : kHookSites) {
    const auto symbol = module.image().find(function);
    if (!symbol) continue;
    const ImageAddress entry = (*symbol)->address;
    const auto plan = patcher.check({&module, entry});
    const auto site =
        plan && !plan->needs_pause() ? entry : first_plain_site(*module.binary->code, entry);
    if (site) static_cast<void>(patcher.add_hook({&module, *site}, hook));
  }
}

}  // namespace utracefs::probes
