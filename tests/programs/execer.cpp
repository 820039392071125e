// execer HOW [PROGRAM]: starts PROGRAM in an unusual way; see kWays. With no arguments, it prints
// its environment, checks what lies behind it, and calls arrived().

#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <vector>

#include "tests/lib/program.h"

PROBED int arrived(long entries) {
  static volatile long least = 0;
  return entries >= least ? 0 : 1;
}

namespace {

char one_entry[] = "ONE=1";

int show_environment(char** entries) {
  char** end = entries;
  for (; *end != nullptr; ++end) {
    if (end - entries < 10) std::printf("%.40s\n", *end);
  }
  CHECK(entries == environ);
  const auto* entry = reinterpret_cast<const Elf64_auxv_t*>(end + 1);
  while (entry->a_type != AT_NULL && entry->a_type != AT_ENTRY) ++entry;
  CHECK(entry->a_type == AT_ENTRY && entry->a_un.a_val == getauxval(AT_ENTRY));
  return arrived(end - entries);
}

/// Returns 0 once the child has succeeded, or the errno of its exec.
int spawn(char** argv, char* const* environment) {
  pid_t child = 0;
  if (const int error = posix_spawn(&child, argv[0], nullptr, nullptr, argv, environment)) {
    return error;
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  return 0;
}

long mapped_pages() {
  char text[64] = {};
  const int file = open("/proc/self/statm", O_RDONLY);
  CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
  return std::strtol(text, nullptr, 10);
}

void spawn_with_many_entries(char** argv) {
  std::vector<char*> entries(5000, one_entry);
  entries.push_back(nullptr);
  CHECK(spawn(argv, entries.data()) == 0);
  const long before = mapped_pages();
  for (int i = 0; i < 4; ++i) CHECK(spawn(argv, entries.data()) == 0);
  CHECK(mapped_pages() == before);
}

/// With about the longest environment that the kernel takes.
void spawn_with_no_room(char** argv) {
  const rlimit stack{1 << 19, 1 << 19};  // gives the least room, 128 KiB
  CHECK(setrlimit(RLIMIT_STACK, &stack) == 0);
  static char text[1 << 17];
  std::memset(text, 'x', sizeof text - 1);
  char* entries[] = {text, nullptr};
  while (spawn(argv, entries) == E2BIG) entries[0] += 16;
}

void pass_bad_pointers(char** argv) {
  constexpr std::size_t kPage = 4096;
  auto* const page = static_cast<char*>(
      mmap(nullptr, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* const hole = page + kPage;
  CHECK(mprotect(hole, kPage, PROT_NONE) == 0);
  const auto faults = [](auto path, auto arguments, auto entries) {
    return syscall(SYS_execve, path, arguments, entries) == -1 && errno == EFAULT;
  };
  std::memcpy(hole - 12, "LD_PRELOAD=x", 12);
  char* const unended[] = {hole - 12, nullptr};
  char* const lost[] = {one_entry, hole, nullptr};
  CHECK(faults(hole, argv, environ) && faults(nullptr, argv, environ));
  CHECK(faults(hole - 12, argv, environ) && faults(argv[0], hole, environ));
  CHECK(faults(argv[0], argv, hole) && faults(argv[0], argv, hole - 4));
  CHECK(faults(argv[0], argv, unended) && faults(argv[0], argv, lost));
  CHECK(faults(argv[0], hole, nullptr));
}

void fail_to_exec(char** argv) {
  CHECK(open(argv[0], O_WRONLY) >= 0);
  CHECK(execv(argv[0], argv) == -1 && errno == ETXTBSY);
  CHECK(spawn(argv, environ) == ETXTBSY);
}

void exec_under_filter(char** argv) {
  CHECK(program::filter_call(SYS_socket, SECCOMP_RET_KILL_PROCESS) == 0);
  pass_bad_pointers(argv);
  std::vector<char*> copy;
  for (char** entry = environ; *entry != nullptr; ++entry) copy.push_back(*entry);
  copy.push_back(nullptr);
  CHECK(execve(argv[0], argv, copy.data()) == 0);
}

char* const kOneEntry[] = {one_entry, nullptr};

constexpr struct {
  std::string_view name;
  void (*start)(char** argv);
} kWays[] = {
    {"null", [](char** argv) { CHECK(syscall(SYS_execve, argv[0], argv, nullptr) == 0); }},
    {"spawn", [](char** argv) { CHECK(spawn(argv, kOneEntry) == 0); }},
    {"descriptor",
     [](char** argv) {
       CHECK(fexecve(open(argv[0], O_RDONLY | O_CLOEXEC), argv, kOneEntry) == 0);
     }},
    {"path_descriptor",
     [](char** argv) { CHECK(fexecve(open(argv[0], O_PATH | O_CLOEXEC), argv, kOneEntry) == 0); }},
    {"many", spawn_with_many_entries},
    {"no_room", spawn_with_no_room},
    {"bad_pointers", pass_bad_pointers},
    {"busy", fail_to_exec},
    {"filter", exec_under_filter},
};

}  // namespace

int main(int argc, char** argv, char** entries) {
  if (argc == 1) return show_environment(entries);
  for (const auto& way : kWays) {
    if (way.name != argv[1]) continue;
    way.start(argv + 2);
    return 0;
  }
  return 2;
}
