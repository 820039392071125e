#include "probes/elf/unwinder.h"

#include <alloca.h>
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <link.h>
#include <ucontext.h>
#include <unwind.h>

#include <csignal>
#include <map>
#include <random>

#include "probes/base/remote_memory.h"
#include "tests/unit/images.h"

namespace utracefs::probes::images {
namespace {

/// This thread at one moment, and its callers according to libgcc.
struct StackSample {
  UnwindRegisters registers{};
  std::vector<std::uint8_t> stack;
  std::vector<RemoteAddress> callers;
};

StackSample stack_sample;

[[gnu::noinline]] void take_stack_sample() {
  ucontext_t context;
  ::getcontext(&context);
  std::ranges::transform(
      std::array{REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                 REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP},
      stack_sample.registers.values, [&](int name) { return context.uc_mcontext.gregs[name]; });

  const RemoteMemory memory = value_of(RemoteMemory::open(::getpid()));
  RemoteAddress next{static_cast<std::uint64_t>(context.uc_mcontext.gregs[REG_RSP])};
  stack_sample.stack.clear();
  for (std::array<std::uint8_t, 64> part{};
       stack_sample.stack.size() < 65536 && memory.read(next, part); next = next + part.size()) {
    stack_sample.stack.insert(stack_sample.stack.end(), part.begin(), part.end());
  }

  stack_sample.callers.clear();
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void*) {
        if (_Unwind_GetIP(frame) != 0) stack_sample.callers.push_back({_Unwind_GetIP(frame)});
        return _URC_NO_REASON;
      },
      nullptr);
  stack_sample.callers.erase(stack_sample.callers.begin());
}

[[gnu::noinline]] void sample_from_depth(int depth) {
  *static_cast<volatile char*>(alloca(static_cast<std::size_t>(depth) + 1)) = 0;
  depth == 0 ? take_stack_sample() : sample_from_depth(depth - 1);
}

class UnwinderTest : public testing::Test {
 protected:
  /// The sample's frames, without the first.
  std::vector<RemoteAddress> callers() {
    std::vector<RemoteAddress> frames;
    unwinder_.unwind(
        stack_sample.registers, stack_sample.stack,
        [this](RemoteAddress address) { return module_at(address); }, frames);
    EXPECT_EQ(frames.at(0).value, stack_sample.registers.values[static_cast<int>(Register::kIp)]);
    return {frames.begin() + 1, frames.end()};
  }

 private:
  const Unwinder::Module* module_at(RemoteAddress address) {
    dl_find_object found{};
    if (::_dl_find_object(reinterpret_cast<void*>(address.value), &found) != 0) return nullptr;
    const link_map* map = found.dlfo_link_map;
    Unwinder::Module& module = modules_[map];
    if (!module.image) {
      module = {open_path(*map->l_name != '\0' ? map->l_name : "/proc/self/exe"), map->l_addr};
    }
    return &module;
  }

  std::map<const link_map*, Unwinder::Module> modules_;
  Unwinder unwinder_;
};

TEST_F(UnwinderTest, AgreesWithLibgccThroughLibc) {
  std::array numbers{2, 1};
  std::qsort(numbers.data(), numbers.size(), sizeof(int), [](const void*, const void*) {
    sample_from_depth(3);
    return 0;
  });
  EXPECT_GT(stack_sample.callers.size(), 8);
  EXPECT_EQ(callers(), stack_sample.callers);
  EXPECT_EQ(callers(), stack_sample.callers) << "from the cache";
}

TEST_F(UnwinderTest, CrossesASignalFrame) {
  const auto previous = std::signal(SIGUSR1, [](int) { sample_from_depth(0); });
  std::raise(SIGUSR1);
  std::signal(SIGUSR1, previous);
  EXPECT_EQ(callers(), stack_sample.callers);
}

TEST_F(UnwinderTest, StopsAtItsLimitAndWhereTheCopyEnds) {
  sample_from_depth(100);
  stack_sample.callers.resize(Unwinder::kMaxFrames - 1);
  EXPECT_EQ(callers(), stack_sample.callers);

  while (callers().size() == stack_sample.callers.size()) {
    stack_sample.stack.resize(stack_sample.stack.size() * 3 / 4);
  }
  stack_sample.callers.resize(callers().size());
  EXPECT_EQ(callers(), stack_sample.callers);
  stack_sample.stack.clear();
  EXPECT_THAT(callers(), testing::IsEmpty());
}

TEST_F(UnwinderTest, EndsOnAScribbledStack) {
  sample_from_depth(10);
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    for (int i = 0; i < 8; ++i) {
      stack_sample.stack[random() % 4096] = static_cast<std::uint8_t>(random());
    }
    EXPECT_LT(callers().size(), Unwinder::kMaxFrames);
  }
}

}  // namespace
}  // namespace utracefs::probes::images
