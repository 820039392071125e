// The parts of --kernel that need no kernel. scripts/check-kernel-mode has the rest.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cstring>

#include "fs/probe/argument.h"
#include "probes/kernel/handover.h"
#include "probes/kernel/probe_text.h"
#include "probes/kernel/symbols.h"
#include "probes/kernel/tracefs.h"

namespace utracefs::probes::kernel {
namespace {

RC_GTEST_PROP(KernelHandover, TakesEachHitOnce, ()) {
  struct Copy {
    std::uint64_t time;
    bool is_new;
    int thread;
    std::size_t hit;
  };
  // A hit's two records are less than a grace period apart.
  constexpr std::uint64_t kGrace = 20;
  constexpr std::uint64_t kEnabledInNew = 50;
  Handover handover;
  handover.cut = kEnabledInNew + kGrace;

  std::vector<Copy> copies;
  std::size_t hits = 0;
  for (int thread = 1; thread <= 3; ++thread) {
    for (std::uint64_t time = *rc::gen::inRange(1, 60); time < 150; ++hits) {
      copies.push_back({time, false, thread, hits});
      // An event that is not in use does not move, and may be enabled again later.
      const bool is_old_only = thread == 3 && time <= handover.cut;
      time += *rc::gen::inRange<std::uint64_t>(1, kGrace);
      if (time >= kEnabledInNew && !is_old_only) copies.push_back({time, true, thread, hits});
      time += *rc::gen::inRange(1, 40);
    }
  }
  std::ranges::stable_sort(copies, {}, &Copy::time);
  std::vector<int> taken(hits);
  for (const Copy& copy : copies) {
    const Handover::Key key = {copy.thread, 7, 0};
    if (copy.is_new ? handover.takes_new(key, copy.time) : handover.takes_old(key, copy.time)) {
      ++taken[copy.hit];
    }
  }
  RC_ASSERT(taken == std::vector<int>(hits, 1));
}

std::string in_kernels_words(std::string_view expression) {
  const auto argument = fs::parse_argument(expression, {.on_return = true});
  const auto text = arguments_text({&argument->fetch, 1});
  return text ? text->substr(text->find('=') + 1) : text.error().message;
}

TEST(KernelProbeText, SaysWhatTheDefinitionSaid) {
  for (const char* same : {"%di:u64", "$arg3:u32", "$retval:u8", "+8(-16($arg1)):u16[4]",
                           "+0($arg2):string", "+0(%si):string[2]", "@jiffies:u64", "+4(@x+8):u32",
                           "$comm:string", "\\\"hello\":string", "+0(%ax):b4@2/32"}) {
    EXPECT_EQ(in_kernels_words(same), same);
  }
  EXPECT_EQ(in_kernels_words("$stack2"), "+16(%sp):u64");
  EXPECT_EQ(in_kernels_words("@0x10:s8"), "+0(\\0x10):u8");
  EXPECT_EQ(in_kernels_words("file->f_flags"), "file->f_flags");
  EXPECT_EQ(in_kernels_words("$duration"), "The kernel's probes cannot fetch $duration");
}

RC_GTEST_PROP(KernelProbeText, AnyRecordMakesSoundData, (std::vector<std::uint8_t> record)) {
  const DataShape shape = {12, {0, 8}};
  std::vector<std::uint8_t> data;
  shape.copy(record, *rc::gen::inRange(0, 32), data);
  RC_ASSERT(data.size() >= shape.fixed_size && data.size() <= kMaxDataBytes);
  for (const std::uint16_t slot : shape.strings) {
    std::uint32_t location = 0;
    std::memcpy(&location, &data[slot], sizeof location);
    const std::size_t end = (location & 0xffff) + (location >> 16);
    RC_ASSERT(end <= data.size() && (location >> 16 == 0 || data[end - 1] == 0));
  }
}

TEST(KernelErrors, AreFoundInTheLogByTheirEvent) {
  constexpr std::string_view kLog =
      "[  1.0] trace_kprobe: error: Invalid register name\n"
      "  Command: p:g/u1_1 f+0x0 _0=%di:u64 _1=%xx:u64\n"
      "                                        ^\n"
      "[  2.0] trace_kprobe: error: Someone else's\n"
      "  Command: p:g/u1_11 f\n"
      "                     ^\n";
  const Error error = logged_refusal(kLog, "p:g/u1_1 f+0x0", EINVAL);
  EXPECT_EQ(error.message, "Invalid register name");
  EXPECT_EQ(error.column, 2);
  EXPECT_EQ(logged_refusal(kLog, "p:g/u1_11 f", EILSEQ).column, 0);
  EXPECT_EQ(logged_refusal(kLog, "p:g/u1_2 f", EBUSY).code, EBUSY);
}

TEST(KernelSymbols, AreReadFromKallsyms) {
  const Symbols symbols(
      "0000000000001000 A per_cpu_thing\nffffffff81000000 T first\nffffffff81000000 t alias\n"
      "ffffffff81000040 D data\nffffffffc0000100 t late\t[fuse]\nffffffffc0000000 t "
      "early\t[fuse]\n");
  const auto found = symbols.find({0xffffffff8100003f});
  ASSERT_TRUE(found);
  EXPECT_EQ(found->name, "first");
  EXPECT_EQ(found->size, 0x40U);
  EXPECT_EQ(symbols.find({0xffffffffc0000001})->module, "fuse");
  EXPECT_TRUE(symbols.has_function("fuse", "late"));
  EXPECT_FALSE(symbols.has_function(kKernelModule, "late"));
  EXPECT_FALSE(symbols.has_function("", "data"));
  EXPECT_EQ(symbols.match(kKernelModule, "*").size(), 1U);
}

}  // namespace
}  // namespace utracefs::probes::kernel
