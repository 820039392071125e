#include "fs/text/cpu_mask.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace utracefs::fs {
namespace {

RC_GTEST_PROP(CpuMask, ParsesWhatItPrints, ()) {
  const auto mask =
      *rc::gen::nonEmpty(rc::gen::container<CpuMask>(rc::gen::element<std::uint8_t>(0, 1)));
  const Result<CpuMask> parsed = parse_cpu_mask(cpu_mask_text(mask) + '\n', mask.size());
  RC_ASSERT(parsed && *parsed == mask);
}

TEST(CpuMask, HasACommaAfterEachThirtyTwoCpus) {
  EXPECT_EQ(cpu_mask_text(CpuMask(38, 1)), "3f,ffffffff");
  EXPECT_EQ(parse_cpu_mask("40,0", 38).error().code, EOVERFLOW);
}

}  // namespace
}  // namespace utracefs::fs
