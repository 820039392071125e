#include "probes/arch/patch.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <random>

/// All that a piece of code can see or change.
struct SandboxState {
  std::array<std::uint64_t, 16> registers;  ///< In the order of their encodings.
  std::uint64_t flags;
  std::uint64_t exit;  ///< 1 if the code ran off its end, 2 if it reached its target.
};

extern "C" {
[[gnu::used]] SandboxState sandbox_state;
/// Runs `code` on sandbox_state until it jumps to one of the two exits.
void sandbox_run(const void* code);
void sandbox_end();
void sandbox_target();
}

asm(R"(
.macro sandbox_registers action
  .set sandbox_slot, 0
  .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .ifc \action, load
      mov sandbox_state + sandbox_slot(%rip), %\name
    .else
      mov %\name, sandbox_state + sandbox_slot(%rip)
    .endif
    .set sandbox_slot, sandbox_slot + 8
  .endr
.endm
.lcomm sandbox_host, 16
.pushsection .text
sandbox_run:
  .irp name, rbx, rbp, r12, r13, r14, r15
    push %\name
  .endr
  mov %rsp, sandbox_host(%rip)
  mov %rdi, sandbox_host + 8(%rip)
  push sandbox_state + 128(%rip)
  popf
  sandbox_registers load
  jmp *sandbox_host + 8(%rip)
sandbox_end:
  movq $1, sandbox_state + 136(%rip)
  jmp 1f
sandbox_target:
  movq $2, sandbox_state + 136(%rip)
1:
  sandbox_registers store
  mov sandbox_host(%rip), %rsp
  pushf
  pop sandbox_state + 128(%rip)
  cld
  .irp name, r15, r14, r13, r12, rbp, rbx
    pop %\name
  .endr
  ret
.popsection
)");

namespace utracefs::probes {
namespace {

using MachineCode = std::vector<std::uint8_t>;

/// Runs code where it belongs and where it has been moved to, and compares all that it did.
///
/// Each piece ends at kEnd. kTarget is 0x40 bytes past that, a pointer to kTarget 0x1000, and data
/// 0x1008. r11 holds kTarget, as do the words at -8(%rsp), (%rsp) and 8(%rsp); rsi points to data.
class RelocateTest : public testing::Test {
 protected:
  static constexpr std::size_t kPage = 4096;
  static constexpr std::size_t kEnd = 0x100;
  static constexpr std::size_t kTarget = kEnd + 0x40;
  static constexpr std::size_t kPointer = kEnd + 0x1000;
  static constexpr std::size_t kStackPointer = kPointer + 0x200;
  static constexpr std::size_t kDataEnd = kStackPointer + 0x40;
  static constexpr std::size_t kNear = 2 * kPage;
  static constexpr std::size_t kFar = std::size_t{3} << 30;

  struct Outcome {
    SandboxState state;
    MachineCode data;
  };

  void SetUp() override {
    void* memory = ::mmap(nullptr, kFar + kPage, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT_NE(memory, MAP_FAILED);
    base_ = static_cast<std::uint8_t*>(memory);
    ASSERT_EQ(::mprotect(base_, kNear + kPage, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
    ASSERT_EQ(::mprotect(base_ + kFar, kPage, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
    for (const auto& [place, exit] : {std::pair{kEnd, &sandbox_end}, {kTarget, &sandbox_target}}) {
      std::ranges::copy(MachineCode{0xff, 0x25, 0, 0, 0, 0}, base_ + place);
      store(place + 6, reinterpret_cast<std::uint64_t>(exit));
    }
  }
  void TearDown() override { ::munmap(base_, kFar + kPage); }

  std::uint64_t address(std::size_t place) const {
    return reinterpret_cast<std::uint64_t>(base_) + place;
  }
  void store(std::size_t place, std::uint64_t word) { std::memcpy(base_ + place, &word, 8); }
  Result<RelocatedCode> move(const MachineCode& code, std::size_t place) const {
    return relocate(code, {address(kEnd - code.size())}, {address(place)});
  }

  Outcome run(std::size_t place, unsigned seed) {
    std::mt19937_64 random(seed);
    for (std::size_t word = kPointer; word < kDataEnd; word += 8) store(word, random());
    for (const std::size_t word : {kPointer, kStackPointer - 8, kStackPointer, kStackPointer + 8}) {
      store(word, address(kTarget));
    }
    auto& registers = sandbox_state.registers;
    for (std::uint64_t& value : registers) value = random() % 2 == 0 ? random() : random() % 2;
    if (random() % 4 == 0) registers[1] <<= 32;  // Tells ecx from rcx.
    registers[4] = address(kStackPointer);
    registers[6] = address(kPointer + 8);
    registers[11] = address(kTarget);
    sandbox_state.flags = random() & 0xcd5;  // The arithmetic flags and the direction flag.
    sandbox_run(base_ + place);
    return {sandbox_state, {base_ + kPointer, base_ + kDataEnd}};
  }

  /// Returns the exits that were taken, or-ed together.
  std::uint64_t compare(const MachineCode& code, std::size_t place) {
    SCOPED_TRACE(testing::PrintToString(code));
    const auto moved = move(code, place);
    EXPECT_TRUE(moved);
    if (!moved) return 0;
    std::ranges::copy(moved->bytes, base_ + place);
    std::ranges::copy(code, base_ + kEnd - code.size());

    std::uint64_t exits = 0;
    for (unsigned seed = 0; seed < 64 && !HasFailure(); ++seed) {
      Outcome expected = run(kEnd - code.size(), seed);
      Outcome actual = run(place, seed);
      if (scratch_ != 0) {
        std::memset(&expected.data[scratch_ - kPointer], 0, 8);
        std::memset(&actual.data[scratch_ - kPointer], 0, 8);
      }
      EXPECT_EQ(actual.state.registers, expected.state.registers);
      EXPECT_EQ(actual.state.flags, expected.state.flags);
      EXPECT_EQ(actual.state.exit, expected.state.exit);
      EXPECT_EQ(actual.data, expected.data);
      exits |= actual.state.exit;
    }
    return exits;
  }

  void expect_same_near_and_far(const MachineCode& code, std::uint64_t exits) {
    EXPECT_EQ(compare(code, kNear), exits);
    EXPECT_EQ(compare(code, kFar), exits);
  }

  std::uint8_t* base_ = nullptr;
  std::size_t scratch_ = 0;  ///< A word that need not be the same, or 0.
};

TEST_F(RelocateTest, PlainInstructions) {
  expect_same_near_and_far({0xf3, 0x0f, 0x1e, 0xfa, 0x55, 0x48, 0x89, 0xe5},
                           1);                                        // endbr64; push; mov
  expect_same_near_and_far({0x48, 0x11, 0xd8, 0x48, 0x89, 0x06}, 1);  // adc; mov %rax, (%rsi)
  expect_same_near_and_far({0x48, 0x8b, 0x44, 0x24, 0x80}, 1);        // mov -128(%rsp), %rax
  expect_same_near_and_far({0xc3}, 2);                                // ret
}

TEST_F(RelocateTest, RelativeOperands) {
  for (const MachineCode& code : std::vector<MachineCode>{
           {0x48, 0x8b, 0x05, 8, 0x10, 0, 0},                 // mov data, %rax
           {0x4c, 0x8d, 0x3d, 8, 0x10, 0, 0},                 // lea data, %r15
           {0x49, 0x8b, 0x05, 8, 0x10, 0, 0},                 // REX.B does not make it r13
           {0x80, 0x3d, 8, 0x10, 0, 0, 0x40},                 // cmpb $0x40, data
           {0x48, 0xc7, 0x05, 8, 0x10, 0, 0, 1, 2, 3, 4},     // movq $0x04030201, data
           {0xf0, 0x48, 0x0f, 0xc1, 0x1d, 8, 0x10, 0, 0},     // lock xadd %rbx, data
           {0xff, 0x35, 8, 0x10, 0, 0},                       // push data
           {0xf2, 0x48, 0x0f, 0x2c, 0x05, 8, 0x10, 0, 0},     // cvttsd2si data, %rax
           {0x53, 0x48, 0x03, 0x1d, 9, 0x10, 0, 0, 0x58}}) {  // push; add data, %rbx; pop
    EXPECT_EQ(compare(code, kNear), 1);
    EXPECT_EQ(move(code, kFar).error().code, ERANGE);
  }
  if (__builtin_cpu_supports("avx")) {
    EXPECT_EQ(compare({0xc4, 0xe1, 0xfb, 0x2c, 0x05, 8, 0x10, 0, 0}, kNear), 1);  // vcvttsd2si
  }
  EXPECT_EQ(compare({0xff, 0x25, 0, 0x10, 0, 0}, kNear), 2);  // jmp *pointer
}

TEST_F(RelocateTest, Jumps) {
  expect_same_near_and_far({0xeb, 0x40}, 2);
  expect_same_near_and_far({0xe9, 0x40, 0, 0, 0}, 2);
  expect_same_near_and_far({0xf2, 0xe9, 0x40, 0, 0, 0}, 2);  // bnd jmp
  expect_same_near_and_far({0x3e, 0x41, 0xff, 0xe3}, 2);     // notrack jmp *%r11
}

TEST_F(RelocateTest, EveryCondition) {
  for (std::uint8_t opcode = 0x70; opcode < 0x80; ++opcode) {
    expect_same_near_and_far({opcode, 0x40}, 3);
    expect_same_near_and_far({0x0f, static_cast<std::uint8_t>(opcode + 0x10), 0x40, 0, 0, 0}, 3);
    expect_same_near_and_far({0x2e, opcode, 0x43, 0x48, 0xff, 0xc0}, 3);  // with a hint; inc
  }
}

TEST_F(RelocateTest, LoopsAndJumpsOnRcx) {
  for (std::uint8_t opcode = 0xe0; opcode < 0xe4; ++opcode) {
    expect_same_near_and_far({opcode, 0x40}, 3);
    expect_same_near_and_far({0x67, opcode, 0x40}, 3);
  }
}

TEST_F(RelocateTest, CallsPushTheirOriginalReturnAddress) {
  expect_same_near_and_far({0xe8, 0x40, 0, 0, 0}, 2);
  expect_same_near_and_far({0x66, 0x66, 0x48, 0xe8, 0x40, 0, 0, 0}, 2);  // as for __tls_get_addr

  scratch_ = kStackPointer - 16;                              // Below the callee's stack pointer.
  expect_same_near_and_far({0x41, 0xff, 0xd3}, 2);            // call *%r11
  expect_same_near_and_far({0xff, 0x56, 0xf8}, 2);            // call *-8(%rsi)
  expect_same_near_and_far({0xff, 0x14, 0x24}, 2);            // call *(%rsp)
  expect_same_near_and_far({0xff, 0x54, 0x24, 0x08}, 2);      // call *8(%rsp)
  expect_same_near_and_far({0xff, 0x54, 0x24, 0xf8}, 2);      // call *-8(%rsp)
  EXPECT_EQ(compare({0xff, 0x15, 0, 0x10, 0, 0}, kNear), 2);  // call *pointer
  EXPECT_EQ(compare({0x66, 0x48, 0xff, 0x15, 0, 0x10, 0, 0}, kNear), 2);  // as for __tls_get_addr
}

TEST_F(RelocateTest, SaysWhereEachInstructionWent) {
  const auto moved = move({0x74, 0x40, 0x55, 0x90}, kNear);
  std::vector<std::pair<int, int>> origins;
  for (const auto& origin : moved->origins) origins.emplace_back(origin.original, origin.relocated);
  EXPECT_EQ(origins, (std::vector<std::pair<int, int>>{{0, 0}, {2, 6}, {3, 7}}));
}

TEST_F(RelocateTest, RefusesWhatCannotMove) {
  EXPECT_EQ(move({0x48, 0x8b}, kNear).error().code, EILSEQ);
  for (const MachineCode& code :
       std::vector<MachineCode>{{0xc7, 0xf8, 0, 0, 0, 0},        // xbegin
                                {0x67, 0x8b, 0x05, 0, 0, 0, 0},  // relative to eip
                                {0x66, 0xff, 0xd0},              // call *%ax
                                {0xff, 0x18}}) {                 // lcall
    EXPECT_EQ(move(code, kNear).error().cause, Cause::kUnsafeSite);
  }
}

}  // namespace
}  // namespace utracefs::probes
