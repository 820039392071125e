#include "probes/arch/x86_64/detour.h"

#include <sys/syscall.h>

#include <csignal>

// Data here; it runs only in a target. rbx points to the DetourFrame.
asm(R"(
  .pushsection .rodata
  .set .Lsaved_result, 144
  .set .Lsignal_mask, 296
  .set .Lunfinished, 304
  .set .Ltransferred, 360
  .set .Lerrno_address, 368
  .set .Lerrno_value, 376
  .set .Ldescriptors, 380
  .set .Lprivate_stack, 392
  .set .Lmutex, 400
  .set .Lunlock, 408

utracefs_detour_begin:
  call *%r12
  mov %rax, %r12
  mov $39, %eax                     # getpid
utracefs_detour_system_call:
  syscall

utracefs_detour_way_back:
  mov %rbx, %rsp
  mov .Lmutex(%rbx), %rdi
  test %rdi, %rdi
  jz 6f
  call *.Lunlock(%rbx)
6:
  mov .Lprivate_stack(%rbx), %rdi
  test %rdi, %rdi
  jz 0f
  mov $0x40000, %esi
  mov $11, %eax                     # munmap
  syscall
0:
  .irp slot, 0, 4, 8
  mov .Ldescriptors+\slot(%rbx), %edi
  test %edi, %edi
  js 1f
  mov $3, %eax                      # close
  syscall
1:
  .endr

  mov .Lerrno_address(%rbx), %rdi
  test %rdi, %rdi
  jz 2f
  mov .Lerrno_value(%rbx), %eax
  mov %eax, (%rdi)

2:cmpq $0, .Lunfinished(%rbx)
  js 5f
  mov $2, %edi                      # SIG_SETMASK: the call may block for long
  lea .Lsignal_mask(%rbx), %rsi
  xor %edx, %edx
  mov $8, %r10d
  mov $14, %eax                     # rt_sigprocmask
  syscall
  mov .Lunfinished(%rbx), %rax
  mov .Lunfinished+8(%rbx), %rdi
  mov .Lunfinished+16(%rbx), %rsi
  mov .Lunfinished+24(%rbx), %rdx
  mov .Lunfinished+32(%rbx), %r10
  mov .Lunfinished+40(%rbx), %r8
  mov .Lunfinished+48(%rbx), %r9
  syscall
  test %rax, %rax
  jns 3f
  cmpq $0, .Ltransferred(%rbx)
  je 4f
  xor %eax, %eax
3:add .Ltransferred(%rbx), %rax
4:mov %rax, .Lsaved_result(%rbx)

5:mov $15, %eax                     # rt_sigreturn
  syscall
utracefs_detour_end:
  .popsection
)");

extern "C" {
[[gnu::visibility("hidden")]] extern const std::uint8_t utracefs_detour_begin[];
[[gnu::visibility("hidden")]] extern const std::uint8_t utracefs_detour_system_call[];
[[gnu::visibility("hidden")]] extern const std::uint8_t utracefs_detour_way_back[];
[[gnu::visibility("hidden")]] extern const std::uint8_t utracefs_detour_end[];
}

namespace utracefs::probes {
namespace {

static_assert(offsetof(DetourFrame, context.registers[REG_RAX]) == 144);
static_assert(offsetof(DetourFrame, context.signal_mask) == 296);
static_assert(offsetof(DetourFrame, unfinished) == 304);
static_assert(offsetof(DetourFrame, transferred) == 360);
static_assert(offsetof(DetourFrame, errno_address) == 368);
static_assert(offsetof(DetourFrame, errno_value) == 376);
static_assert(offsetof(DetourFrame, descriptors) == 380);
static_assert(offsetof(DetourFrame, private_stack) == 392);
static_assert(offsetof(DetourFrame, mutex) == 400 && offsetof(DetourFrame, unlock) == 408);
static_assert(DetourFrame::kPrivateStackSize == 0x40000);
static_assert(SYS_munmap == 11 && SYS_getpid == 39 && SYS_close == 3 && SYS_rt_sigprocmask == 14 &&
              SYS_rt_sigreturn == 15 && SIG_SETMASK == 2);

std::uint64_t detour_offset(const std::uint8_t* label) {
  return reinterpret_cast<std::uintptr_t>(label) -
         reinterpret_cast<std::uintptr_t>(utracefs_detour_begin);
}

}  // namespace

std::span<const std::uint8_t> DetourCode::bytes() {
  return {utracefs_detour_begin, detour_offset(utracefs_detour_end)};
}

RemoteAddress DetourCode::way_back() const {
  return code_ + detour_offset(utracefs_detour_way_back);
}

void DetourCode::go_back(ThreadState& state) const {
  state.divert(way_back(), frame_);
  state.raw().rbx = frame_.value;
}

void DetourCode::make_system_call(ThreadState& state, RemoteAddress sp,
                                  const SystemCall& call) const {
  state.divert(code_ + detour_offset(utracefs_detour_system_call), sp, call);
  state.raw().rbx = frame_.value;
}

void DetourCode::call_function(ThreadState& state, RemoteAddress sp, RemoteAddress function,
                               std::uint64_t first, std::uint64_t second) const {
  state.divert(code_, sp, {0, {first, second}});
  state.raw().rbx = frame_.value;
  state.raw().r12 = function.value;
}

}  // namespace utracefs::probes
