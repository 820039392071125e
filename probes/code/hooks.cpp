#include "probes/code/hooks.h"

#include <algorithm>

#include "probes/code/code_facts.h"
#include "probes/code/system_calls.h"
#include "probes/libc/hook_sites.h"

namespace utracefs::probes {
namespace {

class HookFinder {
 public:
  explicit HookFinder(const CodeMap& code) : code_(code), image_(code.image()) {}

  Hooks find() && {
    const bool is_libc = libc::is_libc(image_.soname());
    const bool is_loader = libc::is_loader(image_.soname());
    if (is_libc || is_loader) hook_functions();
    const Range<ImageAddress> any_call = is_libc ? range_of(libc::kAnySystemCall) : kNowhere;
    const Range<ImageAddress> vfork = is_libc ? range_of(libc::kVfork) : kNowhere;
    for (const WatchedCall& call : find_watched_calls(image_)) {
      if (is_loader) {
        if (call.number == libc::kLoaderCallToHook) hook_call(call, agent::Hook::kLibcSystemCall);
      } else if (!is_libc || any_call.contains(call.address)) {
        hook_call(call, agent::Hook::kSystemCall);
      } else if (vfork.contains(call.address)) {
        hook_line(call.address + kSystemCallSize, agent::Hook::kAfterVfork);
      } else if (call.number) {  // libc's other variable numbers are of futexes and the like
        hook_call(call, agent::Hook::kLibcSystemCall);
      }
    }
    return std::move(hooks_);
  }

 private:
  static constexpr Range<ImageAddress> kNowhere{};
  /// A hook this near a function's entry could leave a probe there no room for its jump.
  static constexpr std::uint64_t kEntryRoom = 16;

  Range<ImageAddress> range_of(std::string_view function) const {
    const auto symbol = image_.find(function);
    if (!symbol) return kNowhere;
    return {(*symbol)->address, (*symbol)->address + (*symbol)->size};
  }

  void hook_functions() {
    for (const auto& [name, hook] : libc::kHookedFunctions) {
      if (const auto symbol = image_.find(name)) hook_line((*symbol)->address, hook);
    }
  }

  /// For a hook that does its job anywhere in the straight line that starts at `start`.
  void hook_line(ImageAddress start, agent::Hook hook) {
    if (try_site({start, hook, agent::kNoHazard, {}}, Pause::kAvoid)) return;
    if (const auto site = first_plain_site(code_, start)) {
      try_site({*site, hook, agent::kNoHazard, {}}, Pause::kAvoid);
    }
  }

  void hook_call(const WatchedCall& call, agent::Hook hook) {
    std::vector<ImageAddress> choices;
    for (std::uint64_t back = 1; back <= std::min(kMaxHookLength, call.address.value); ++back) {
      const ImageAddress site = call.address - back;
      if (system_call_after(code_, site) == call.address) choices.push_back(site);
    }
    // A probe can share the hook's site, so the entry itself is the best of those near it.
    if (!choices.empty() && code_.is_function_entry(choices.back()) &&
        call.address - choices.back() < kEntryRoom + PatchPlan::kJumpSize) {
      std::ranges::rotate(choices, choices.end() - 1);
    }
    for (const Pause pause : {Pause::kAvoid, Pause::kAccept}) {
      for (const ImageAddress site : choices) {
        if (try_site({site, hook, call.hazards, {}}, pause)) return;
      }
    }
    if (hooks_.unhooked == agent::kNoHazard) hooks_.first_unhooked = call.address;
    hooks_.unhooked |= call.hazards;
  }

  enum class Pause : std::uint8_t { kAvoid, kAccept };

  bool try_site(HookSite site, Pause pause) {
    const auto is_taken = [this](Range<ImageAddress> range) {
      return std::ranges::any_of(hooks_.sites, [range](const HookSite& other) {
        const PatchPlan& plan = other.plan;
        return range.overlaps({plan.site, std::max(plan.resume(), plan.patch().end)}) ||
               (plan.relay_offset != 0 && range.overlaps(plan.relay()));
      });
    };
    if (hooks_.sites.size() == kMaxHooks) return false;
    const auto plan = plan_patch(code_, site.address, {is_taken, {}}, site.hook);
    if (!plan || (pause == Pause::kAvoid && plan->needs_pause())) return false;
    site.plan = *plan;
    hooks_.sites.push_back(site);
    return true;
  }

  /// In one binary. Its further calls count as unhooked.
  static constexpr std::size_t kMaxHooks = 1024;

  const CodeMap& code_;
  const Image& image_;
  Hooks hooks_;
};

}  // namespace

bool needs_hooks(const Image& image) {
  return libc::is_libc(image.soname()) || libc::is_loader(image.soname()) ||
         !find_watched_calls(image).empty();
}

Hooks find_hooks(const CodeMap& code) { return HookFinder(code).find(); }

}  // namespace utracefs::probes
