#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

/// For the small programs that tests trace. Each checks its own results, so that it exits with
/// status 0 only if the probes did it no harm.

/// A function with a plain name whose every call in the source is a call in the binary.
#ifdef __clang__
#define PROBED extern "C" __attribute__((noinline, used))
#else
#define PROBED extern "C" __attribute__((noipa, used))
#endif

/// Ends the program with status 1 unless `condition` holds. Usable from any thread.
#define CHECK(condition) ::program::check(static_cast<bool>(condition), #condition, __LINE__)

namespace program {

inline void check(bool holds, const char* text, int line) {
  if (holds) return;
  dprintf(STDERR_FILENO, "%s: line %d: %s does not hold (errno %d)\n",
          program_invocation_short_name, line, text, errno);
  _exit(1);
}

/// Hides a value from the optimizer.
template <typename T>
T opaque(T value) {
  asm volatile("" : "+r"(value) : : "memory");
  return value;
}

/// Installs a seccomp filter that gives one system call that verdict. Returns 0, or -1.
inline long filter_call(long number, unsigned verdict) {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(number), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, verdict),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{4, filter};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) |
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

/// A number from the command line.
inline long argument(int argc, char** argv, int index, long otherwise) {
  return index < argc ? std::strtol(argv[index], nullptr, 0) : otherwise;
}

/// Answers the harness's `converse` and `tell`. Prints "ready", then for each line "WORD [NUMBER]"
/// prints the number that `handle(WORD, NUMBER)` returns, until "quit" or the end of the input.
///
/// It allocates and frees nothing, so a test that has heard it races with no such hit. Nor does it
/// read ahead, so a handler can poll for the next command.
template <typename Handler>
void serve(Handler handle) {
  CHECK(std::setvbuf(stdin, nullptr, _IONBF, 0) == 0);
  char line[256] = "ready\n";
  const auto say = [&line] { CHECK(write(STDOUT_FILENO, line, std::strlen(line)) > 0); };
  for (say(); std::fgets(line, sizeof line, stdin) != nullptr; say()) {
    const std::string_view word(line, std::strcspn(line, " \n"));
    if (word == "quit") return;
    const long answer = handle(word, std::strtol(line + word.size(), nullptr, 0));
    static_cast<void>(std::snprintf(line, sizeof line, "%ld\n", answer));
  }
}

}  // namespace program
