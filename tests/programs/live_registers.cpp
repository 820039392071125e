// On "call N", passes N random machine states through functions that change nothing, one for each
// kind of patch, and checks that every register, the flags, the red zone and errno come back.
#include <array>
#include <cstdint>

#include "tests/lib/program.h"

namespace {

constexpr std::size_t kRedZoneWords = 16;
constexpr std::uint64_t kUserFlags = 0xcd5;  // The arithmetic flags and the direction flag.
constexpr std::uint64_t kComponents = 0xe7;  // x87, SSE, AVX and AVX-512.

/// The layout that XSAVE uses.
struct alignas(64) VectorState {
  std::uint16_t x87_control, x87_status, x87_tags;
  std::array<std::uint8_t, 18> last_x87_instruction;
  std::uint32_t mxcsr, mxcsr_mask;
  std::array<std::array<std::uint64_t, 2>, 8> x87;
  std::array<std::uint64_t, 32> xmm;
  std::array<std::uint8_t, 96> reserved;
  std::array<std::uint64_t, 8> header;
  std::array<std::uint64_t, 512> wide;
};

struct Machine {
  std::array<std::uint64_t, 15> registers;
  std::uint64_t flags;
  VectorState vectors;
};

}  // namespace

extern "C" {
[[gnu::used]] Machine before, after;
[[gnu::used]] VectorState own_vectors;
[[gnu::used]] std::array<std::uint64_t, kRedZoneWords> red_zone;
/// Loads `before`, calls `function`, and stores `after`.
void pass_through(void (*function)());
void by_jump();
void by_relay();
void by_pushes();
void by_pause();
void in_the_middle();
}

asm(R"(
.macro registers direction
  .set slot, 0
  .irp name, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .ifc \direction, in
      mov before + slot(%rip), %\name
    .else
      mov %\name, after + slot(%rip)
    .endif
    .set slot, slot + 8
  .endr
.endm
.macro vectors instruction, place
  mov $0xe7, %eax
  xor %edx, %edx
  \instruction \place(%rip)
.endm
.macro function name
  .fill 136, 1, 0xf4  # No padding but its own is in reach.
  .balign 64, 0xf4
  .type \name, @function
\name:
.endm

.pushsection .text
function pass_through
  .irp name, rbx, rbp, r12, r13, r14, r15, rdi
    push %\name
  .endr
  vectors xsave, own_vectors
  vectors xrstor, before+128
  push before + 120(%rip)
  popf
  registers in
  call *(%rsp)
  registers out
  pushf
  pop after + 120(%rip)
  cld
  vectors xsave, after+128
  vectors xrstor, own_vectors
  .irp name, rdi, r15, r14, r13, r12, rbp, rbx
    pop %\name
  .endr
  ret

function by_jump
  {disp32} lea 0(%rax), %rax
  ret

function by_relay
  mov %rax, %rax
  ret
  .fill 16, 1, 0xcc
  .type after_padding, @function
after_padding:
  ret

function by_pushes
  push %rbx
  push %r15
  {disp32} lea 0(%rax), %rax
  pop %r15
  pop %rbx
  ret

function by_pause
  mov %rax, %rax
  mov %rcx, %rcx
  ret

# Keeps 1 to 16 in its red zone, in instructions that are all long enough for a jump.
function in_the_middle
  .set slot, 0
  .rept 16
    movq $slot + 1, -8 * (slot + 1)(%rsp)
    .set slot, slot + 1
  .endr
  mov %rax, after(%rip)
  .set slot, 0
  .rept 16
    mov -8 * (slot + 1)(%rsp), %rax
    mov %rax, red_zone + 8 * slot(%rip)
    .set slot, slot + 1
  .endr
  mov after(%rip), %rax
  ret
  .size in_the_middle, . - in_the_middle

function not_probed
  ret
.popsection
)");

extern "C" {
void not_probed();

/// With -fipa-ra, part of -O2, its caller keeps values in the registers that it leaves alone.
[[gnu::noinline]] static long known_leaf(long number) { return number * 0x12345 + 0x6789a; }
}

namespace {

std::uint64_t random_word() {
  static std::uint64_t state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return state ^ state >> 32;
}

void randomize() {
  for (std::uint64_t& word : before.registers) word = random_word();
  before.flags = random_word() & kUserFlags;

  VectorState& vectors = before.vectors;
  vectors.x87_control = 0x37f | (random_word() & 0xc00);  // Any rounding, every exception masked.
  vectors.x87_tags = 0xff;
  vectors.mxcsr = 0x1f80 | (random_word() & 0xe03f);
  for (auto& number : vectors.x87) number = {random_word(), random_word() & 0xffff};
  for (std::uint64_t& word : vectors.xmm) word = random_word();
  for (std::uint64_t& word : vectors.wide) word = random_word();
  std::uint32_t supported = 0;
  asm("xgetbv" : "=a"(supported) : "c"(0) : "edx");
  vectors.header[0] = supported & kComponents;
}

/// `expected` has the parts of the XSAVE area that this processor keeps.
void check_state(const VectorState& expected) {
  CHECK(after.registers == before.registers);
  CHECK((after.flags & kUserFlags) == before.flags);
  const VectorState& vectors = after.vectors;
  CHECK(vectors.x87_control == expected.x87_control && vectors.x87_status == expected.x87_status);
  CHECK(vectors.x87_tags == before.vectors.x87_tags && vectors.x87 == before.vectors.x87);
  CHECK(vectors.mxcsr == before.vectors.mxcsr && vectors.xmm == before.vectors.xmm);
  CHECK(vectors.wide == expected.wide);
}

void check_known_leaf(long number) {
  using program::opaque;
  const std::array live = {opaque(number + 1), opaque(number + 2), opaque(number + 3),
                           opaque(number + 4), opaque(number + 5), opaque(number + 6)};
  const long result = known_leaf(opaque(number));
  CHECK(opaque(result) + live[0] + live[1] + live[2] + live[3] + live[4] + live[5] ==
        number * 0x12345 + 0x6789a + 6 * number + 21);
}

}  // namespace

int main() {
  program::serve([](std::string_view /*word*/, long count) {
    for (long round = 0; round < count; ++round) {
      randomize();
      pass_through(not_probed);
      const VectorState expected = after.vectors;
      red_zone = {};
      for (const auto function : {by_jump, by_relay, by_pushes, by_pause, in_the_middle}) {
        errno = EDOM;
        pass_through(function);
        CHECK(errno == EDOM);
        check_state(expected);
      }
      for (std::size_t i = 0; i < kRedZoneWords; ++i) CHECK(red_zone[i] == i + 1);
      check_known_leaf(round);
    }
    return count;
  });
}
