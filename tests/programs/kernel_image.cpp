// The resident part of a stand-in kernel for Linux's selftests. It holds the symbols that they
// expect in /proc/kallsyms without a module's name, and allocates when libkernel_hooks asks.
// It also schedules, then and on a timer.
// compile: -fcf-protection=none
// link: @DIR@/kernel_image_twin.s
// needs: libkernel_hooks
#include <poll.h>

#include "tests/lib/stand_in_kernel.h"

extern "C" {
char _sdata[64];
char linux_proc_banner[64];
}

STAND_IN(vfs_read, int)
STAND_IN(tracefs_create_dir, const char*)
STAND_IN(inet_csk_accept, int)
STAND_IN(kfree, void*)
STAND_IN(on_timer_start, int)
STAND_IN(on_kmalloc, void*, size_t, size_t)
STAND_IN(on_cache_free, void*, void*)
STAND_IN(sched_tick, int)
STAND_IN(rcu_note_context_switch, int)
STAND_IN(mutex_unlock, int)
STAND_IN(sys_ni_syscall, int)

// A name that two functions share, a name that the compiler has changed, and many more.
asm(R"(
  .pushsection .text
  .macro local_function name
  .p2align 4
  .type \name, @function
\name:
  .byte 0x0f, 0x1f, 0x44, 0, 0
  nopl 1(%rax,%rax)
  ret
  .size \name, . - \name
  .endm
  .macro filler
  local_function filler_\@
  .endm
  local_function name_show
  local_function lookup_slot.isra.0
  .rept 300
  filler
  .endr
  .popsection
)");

PROBED void* kmalloc(size_t size) {
  on_kmalloc(__builtin_return_address(0), size, (size + 63) / 64 * 64);
  return std::malloc(size);
}

PROBED void kmem_cache_free(void* object) {
  on_cache_free(__builtin_return_address(0), object);
  std::free(object);
}

PROBED void* dup_task_struct() { return program::opaque(kmalloc(1000)); }

PROBED int free_task(void* task) {
  kmem_cache_free(task);
  return program::opaque(0);
}

PROBED int schedule() {
  sched_tick(0);
  rcu_note_context_switch(0);
  mutex_unlock(0);
  return program::opaque(0);
}

int main() {
  const sockaddr_un address = stand_in_socket();
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  CHECK(listen(listener, SOMAXCONN) == 0);
  for (;;) {
    pollfd waiting = {listener, POLLIN, 0};
    const bool has_request = poll(&waiting, 1, 20) == 1;
    schedule();
    if (!has_request) continue;
    const int connection = accept(listener, nullptr, nullptr);
    CHECK(connection >= 0);
    on_timer_start(connection);
    free_task(dup_task_struct());
    close(connection);
  }
}
