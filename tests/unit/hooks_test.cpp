// needs: system_calls
#include "probes/code/hooks.h"

#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <cstdlib>
#include <set>

#include "probes/code/system_calls.h"
#include "tests/unit/images.h"

namespace utracefs::probes::images {
namespace {

/// The machine's own, unless UTRACEFS_TEST_LIBC names another release's.
std::string libc_under_test() {
  const char* const other = std::getenv("UTRACEFS_TEST_LIBC");
  return other != nullptr ? other : kLibc;
}

TEST(HooksTest, EveryWatchedCallOfLibcIsHookedWithoutAPause) {
  const auto code = CodeMap::analyse(open_path(libc_under_test()));
  const Hooks hooks = find_hooks(*code);
  EXPECT_EQ(hooks.unhooked, agent::kNoHazard) << std::hex << hooks.first_unhooked.value;

  std::set<ImageAddress> hooked;
  std::set<std::uint64_t> pages;
  std::multiset<agent::Hook> kinds;
  for (const HookSite& site : hooks.sites) {
    EXPECT_FALSE(site.plan.needs_pause()) << std::hex << site.address.value;
    hooked.insert(site.plan.resume());
    pages.insert(site.address.value / 4096);
    kinds.insert(site.hook);
  }
  std::set<std::uint64_t> numbers;
  for (const WatchedCall& call : find_watched_calls(code->image())) {
    if (!call.number || call.number == SYS_vfork) continue;
    EXPECT_TRUE(hooked.contains(call.address)) << std::hex << call.address.value;
    numbers.insert(*call.number);
  }
  EXPECT_THAT(numbers,
              testing::IsSupersetOf({SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
                                     SYS_pkey_mprotect, SYS_shmat, SYS_ioctl, SYS_prctl, SYS_clone,
                                     SYS_execve, SYS_execveat, SYS_prlimit64, SYS_mlockall}));
  EXPECT_EQ(kinds.count(agent::Hook::kSystemCall), 1U);
  EXPECT_EQ(kinds.count(agent::Hook::kAfterVfork), 1U);
  // Each costs every new process a copy.
  EXPECT_LE(pages.size(), 14U);
  RecordProperty("pages", static_cast<int>(pages.size()));
  RecordProperty("hooks", static_cast<int>(hooks.sites.size()));
}

TEST(HooksTest, TheLoaderHasItsOwnHooksAndThoseOnMunmap) {
  const auto code = CodeMap::analyse(open_path(kLoader));
  const Hooks hooks = find_hooks(*code);
  ASSERT_FALSE(hooks.sites.empty());
  EXPECT_EQ(hooks.sites[0].address, address_of(code->image(), "_dl_debug_state"));
  const auto unmaps =
      std::ranges::count(find_watched_calls(code->image()), SYS_munmap, &WatchedCall::number);
  EXPECT_GE(unmaps, 1);
  EXPECT_EQ(std::ranges::count_if(hooks.sites, agent::precedes_system_call, &HookSite::hook),
            unmaps);
  EXPECT_EQ(hooks.unhooked, agent::kNoHazard);
}

TEST(HooksTest, ALibraryWithoutSystemCallsNeedsNone) {
  EXPECT_FALSE(needs_hooks(*open_path("/lib/x86_64-linux-gnu/libstdc++.so.6")));
  // It keeps large tables of random bytes among its code.
  const std::string crypto = "/lib/x86_64-linux-gnu/libcrypto.so.3";
  EXPECT_FALSE(access(crypto.c_str(), R_OK) == 0 && needs_hooks(*open_path(crypto)));
}

class OwnSystemCallsTest : public testing::Test {
 protected:
  std::string treatment_of(std::string_view function) const {
    const Symbol& symbol = *value_of(code_->image().find(function));
    const Range<ImageAddress> range{symbol.address, symbol.address + symbol.size};
    for (const HookSite& site : hooks_.sites) {
      if (range.contains(site.address)) return site.address == range.begin ? "at entry" : "inside";
    }
    for (const WatchedCall& call : find_watched_calls(code_->image())) {
      if (range.contains(call.address)) return "unhooked";
    }
    return "ignored";
  }

  const std::shared_ptr<const CodeMap> code_ =
      CodeMap::analyse(open_path(program_path("system_calls")));
  const Hooks hooks_ = find_hooks(*code_);
};

TEST_F(OwnSystemCallsTest, OnlyCallsThatMayMatterAreHooked) {
  EXPECT_EQ(treatment_of("harmless_call"), "ignored");
  EXPECT_EQ(treatment_of("harmless_call_in_a_loop"), "ignored");
  EXPECT_EQ(treatment_of("bytes_in_an_operand"), "ignored");
  EXPECT_EQ(treatment_of("bytes_in_a_table"), "ignored");
  EXPECT_EQ(treatment_of("unmapping_call"), "at entry");
  EXPECT_EQ(treatment_of("any_call"), "inside");
  EXPECT_EQ(treatment_of("one_of_two_calls"), "inside");
}

TEST_F(OwnSystemCallsTest, ACallThatABranchLeadsToIsAHazard) {
  EXPECT_EQ(treatment_of("entered_call"), "unhooked");
  EXPECT_EQ(hooks_.unhooked, agent::kTakesMemory);
}

}  // namespace
}  // namespace utracefs::probes::images
