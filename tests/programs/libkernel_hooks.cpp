// The part of a stand-in kernel that runs inside each process of Linux's selftests. Preloaded, it
// calls functions with the kernel's names when the kernel would: at fork, exec, exit and open.
// compile: -fcf-protection=none -U_FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstdarg>

#include "tests/lib/stand_in_kernel.h"

extern "C" {
char linux_proc_banner[512];
}

STAND_IN(do_exit, int)
STAND_IN(do_execveat_common, int)
STAND_IN(vfs_open, const char*)
STAND_IN(eventfs_create_dir, const char*)
STAND_IN(on_process_fork, const char*, pid_t, pid_t)
STAND_IN(on_process_exec, const char*, pid_t)
STAND_IN(on_process_exit, pid_t)
STAND_IN(on_wakeup, pid_t)
STAND_IN(on_switch, pid_t, pid_t, const char*)
STAND_IN(on_syscall_exit, long, long)
STAND_IN(on_signal, int)

namespace {

template <typename Function>
Function* next_definition(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// Has the resident part of the stand-in allocate for a new task, and waits until it has.
void allocate_task() {
  const sockaddr_un address = stand_in_socket();
  const int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    char nothing = 0;
    TEMP_FAILURE_RETRY(read(connection, &nothing, 1));
  }
  close(connection);
}

void announce_exit(int status) {
  do_exit(status);
  on_process_exit(getpid());
  on_switch(getpid(), 0, "swapper");
}

__attribute__((constructor)) void announce_exec() {
  const int version = open("/proc/version", O_RDONLY | O_CLOEXEC);
  CHECK(read(version, linux_proc_banner, sizeof linux_proc_banner - 1) > 0);
  close(version);
  do_execveat_common(0);
  on_process_exec(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), getpid());
}

__attribute__((destructor)) void announce_return_from_main() { announce_exit(0); }

}  // namespace

// One test probes every instruction of the first 256 bytes at once. Each is long enough for a jump.
asm(R"(
  .pushsection .text
  .globl kernel_clone
  .type kernel_clone, @function
kernel_clone:
  .cfi_startproc
  .rept 12
  mov $1, %eax
  lea kernel_clone_body(%rip), %rcx
  movabs $1, %rdx
  .endr
  jmp kernel_clone_body
  .cfi_endproc
  .size kernel_clone, . - kernel_clone
  .popsection
)");
extern "C" pid_t kernel_clone();

PROBED __attribute__((visibility("hidden"))) pid_t kernel_clone_body() {
  allocate_task();
  const pid_t child = next_definition<pid_t()>("fork")();
  if (child <= 0) return child;
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  on_process_fork(name.data(), getpid(), child);
  on_wakeup(child);
  on_switch(getpid(), child, name.data());
  on_syscall_exit(SYS_clone, child);
  return child;
}

extern "C" pid_t fork() noexcept { return program::opaque(kernel_clone()); }
extern "C" pid_t vfork() noexcept { return fork(); }

extern "C" void _exit(int status) {
  announce_exit(status);
  for (;;) syscall(SYS_exit_group, status);
}

extern "C" int open(const char* path, int flags, ...) {
  va_list more;
  va_start(more, flags);
  const mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(more, mode_t) : 0;
  va_end(more);
  vfs_open(path);
  return openat(AT_FDCWD, path, flags, mode);
}

/// A definition such as "p:NAME ..." that is accepted gives the event a directory.
extern "C" ssize_t write(int descriptor, const void* data, size_t size) {
  const ssize_t written = syscall(SYS_write, descriptor, data, size);
  const std::string_view text(static_cast<const char*>(data), written > 0 ? written : 0);
  if (text.starts_with("p:")) {
    std::array<char, 64> name{};
    text.substr(0, text.find(' ')).substr(2).copy(name.data(), name.size() - 1);
    eventfs_create_dir(name.data());
  }
  return written;
}
