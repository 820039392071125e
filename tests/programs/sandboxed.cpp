// needs: libsandboxing libunhookable
// Forbids itself system calls or the TSC, as commands say, and passes a heap string to show().
// With arguments, it runs them under a filter that kills on the call whose number is the first.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <iterator>
#include <thread>
#include <vector>

#include "tests/lib/program.h"

PROBED long show(const char* text) { return program::opaque(text) != nullptr ? 0 : 1; }

namespace {

using AnyCall = long (*)(long, long, long, long);

/// An instruction of the program's own, whose number analysis cannot know.
[[gnu::noinline]] long own_call(long number, long first, long second, long third) {
  number = program::opaque(number);
  asm volatile("mov $0, %%r10d\n\tsyscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third)
               : "rcx", "r10", "r11", "memory");
  return number;
}

long kill_on(long number, AnyCall call, long flags) {
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(number), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog filter{std::size(steps), steps};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  return call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, reinterpret_cast<long>(&filter));
}

template <typename Function>
Function load(const char* library, const char* name) {
  void* const handle = dlopen(library, RTLD_NOW);
  CHECK(handle != nullptr);
  return reinterpret_cast<Function>(dlsym(handle, name));
}

/// Other threads are fetching when the filter comes to them.
void filter_busy_threads(const char* text) {
  std::atomic<bool> done = false;
  std::atomic<long> rounds = 0;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      while (!done) rounds += show(text) + 1;
    });
  }
  while (rounds < 200) sched_yield();
  CHECK(kill_on(SYS_process_vm_readv, own_call, SECCOMP_FILTER_FLAG_TSYNC) == 0);
  done = true;
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2) {
    CHECK(kill_on(program::argument(argc, argv, 1, 0), own_call, 0) == 0);
    execvp(argv[2], argv + 2);
    return 1;
  }
  static const char* const text = strdup("heap");
  program::serve([](std::string_view word, long number) {
    if (word == "kill_on") return kill_on(number, own_call, 0);
    if (word == "strict") return own_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0);
    if (word == "no_tsc") return own_call(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV, 0);
    if (word == "no_tsc_by_library")
      return load<long (*)()>("$ORIGIN/libsandboxing.so", "forbid_tsc")();
    if (word == "kill_by_library_on")
      return kill_on(number, load<AnyCall>("$ORIGIN/libsandboxing.so", "call_seccomp"), 0);
    if (word == "fork") {
      int status = 0;
      if (fork() == 0) _exit(0);
      return wait(&status) > 0 ? long{status} : -1;
    }
    if (word == "unhookable") {
      const auto call = load<AnyCall>("$ORIGIN/libunhookable.so", "any_call");
      return call(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV, 0) |
             kill_on(SYS_process_vm_readv, call, 0);
    }
    if (word == "filter_busy_threads") filter_busy_threads(text);
    if (word == "show_in_thread") std::thread(show, text).join();
    return word == "show" ? show(text) : 0;
  });
  own_call(SYS_exit, 0, 0, 0);  // strict mode allows no exit_group
}
