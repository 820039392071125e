// Passes good and bad pointers to take(), with a number that says which.
// With "filter", it installs a seccomp filter that kills on process_vm_readv.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstddef>

#include "tests/lib/program.h"

PROBED long take(long which, const char* pointer) {
  static volatile long factor = 1;
  return pointer != nullptr ? which * factor : 0;
}

namespace {

constexpr std::size_t kPage = 4096;
alignas(kPage) char module_page[kPage] = "in the module";

void install_filter() {
  sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog filter{4, code};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
}

void pass_all(char* pages) {
  char* const end = pages + 3 * kPage;
  char on_stack[] = "on the stack";
  take(0, nullptr);
  take(1, end);
  take(2, reinterpret_cast<const char*>(0xdeadbeefdeadbeef));
  take(3, on_stack);
  take(4, module_page);
  std::memset(pages, 'x', 3 * kPage);
  take(5, pages);
  take(6, end - 4);
  std::memcpy(pages + kPage - 3, "straddles", 10);
  take(7, pages + kPage - 3);
  std::memcpy(end - 5, "last", 5);
  take(8, end - 5);
}

}  // namespace

int main() {
  auto* const pages = static_cast<char*>(
      mmap(nullptr, 4 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK(mprotect(pages + 3 * kPage, kPage, PROT_NONE) == 0);
  program::serve([&](std::string_view word, long /*count*/) {
    if (word == "filter") install_filter();
    if (word == "protect") CHECK(mprotect(module_page, kPage, PROT_NONE) == 0);
    errno = ENOTTY;
    pass_all(pages);
    CHECK(errno == ENOTTY);
    return 0L;
  });
}
