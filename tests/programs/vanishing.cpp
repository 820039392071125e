// Passes strings to show(), and takes their memory away by the route that a command names.
// A route's answer is 0, or -1 if this machine lacks it.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <thread>

#include "tests/lib/program.h"

PROBED long show(const char* text) { return program::opaque(text) != nullptr ? 1 : 0; }

extern "C" long own_unmap(void* address, std::size_t size);
asm(R"(
  .text
  .type own_unmap, @function
own_unmap:
  mov $11, %eax
  syscall
  ret
  .size own_unmap, . - own_unmap
)");

namespace {

constexpr std::size_t kPage = 4096;
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;
constexpr int kInstallGuard = 102;

alignas(kPage) char in_executable[kPage];

void* library;
int file;

long by_generated_code(char* page) {
  constexpr unsigned char kUnmap[] = {0xb8, 11, 0, 0, 0, 0x0f, 0x05, 0xc3};
  void* const code = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, kPrivate, -1, 0);
  std::memcpy(code, kUnmap, sizeof kUnmap);
  CHECK(mprotect(code, kPage, PROT_READ | PROT_EXEC) == 0);
  return reinterpret_cast<long (*)(void*, std::size_t)>(code)(page, kPage);
}

long by_key(char* page) {
  const int key = pkey_alloc(0, 0);
  if (key < 0 || pkey_mprotect(page, kPage, PROT_READ | PROT_WRITE, key) != 0) return -1;
  return pkey_set(key, PKEY_DISABLE_ACCESS);
}

long by_userfaultfd(char* page) {
  const auto fd = static_cast<int>(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
  uffdio_api api{UFFD_API, UFFD_FEATURE_SIGBUS, 0};
  uffdio_register area{{reinterpret_cast<__u64>(page), kPage}, UFFDIO_REGISTER_MODE_MISSING, 0};
  if (ioctl(fd, UFFDIO_API, &api) != 0 || ioctl(fd, UFFDIO_REGISTER, &area) != 0) return -1;
  return madvise(page, kPage, MADV_DONTNEED);
}

long by_io_uring(char* page) {
  io_uring_params sizes{};
  const auto fd = static_cast<int>(syscall(SYS_io_uring_setup, 1, &sizes));
  if (fd < 0) return -1;
  const auto map = [fd](off_t part) {
    return static_cast<char*>(mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, fd, part));
  };
  char* const ring = map(IORING_OFF_SQ_RING);
  auto& request = *reinterpret_cast<io_uring_sqe*>(map(IORING_OFF_SQES));
  request.opcode = IORING_OP_MADVISE;
  request.addr = reinterpret_cast<__u64>(page);
  request.len = kPage;
  request.fadvise_advice = kInstallGuard;
  *reinterpret_cast<volatile unsigned*>(ring + sizes.sq_off.tail) = 1;
  if (syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, nullptr, 0) != 1) return -1;
  return reinterpret_cast<io_uring_cqe*>(ring + sizes.cq_off.cqes)->res == 0 ? 0 : -1;
}

long by_shared_memory(char* page) {
  const int id = shmget(IPC_PRIVATE, kPage, 0600);
  if (id < 0) return -1;
  CHECK(shmat(id, page, SHM_REMAP) == page);
  shmctl(id, IPC_RMID, nullptr);
  return shmdt(page);
}

long take_away(std::string_view route, char* page) {
  const auto result = [](const void* mapping) { return mapping == MAP_FAILED ? -1L : 0L; };
  if (route == "munmap") return munmap(page, kPage);
  if (route == "syscall") return syscall(SYS_munmap, page, kPage);
  if (route == "brk") return brk(page);
  if (route == "dlclose") return dlclose(library);
  if (route == "truncate") return ftruncate(file, 0);
  if (route == "file_over") {
    file = memfd_create("empty", 0);
    return result(mmap(page, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, 0));
  }
  if (route == "mprotect") return mprotect(page, kPage, PROT_NONE);
  if (route == "own_instruction") return own_unmap(page, kPage);
  if (route == "generated_code") return by_generated_code(page);
  if (route == "map_fixed")
    return result(mmap(page, kPage, PROT_NONE, kPrivate | MAP_FIXED, -1, 0));
  if (route == "guard") return madvise(page, kPage, kInstallGuard);
  if (route == "key") return by_key(page);
  if (route == "userfaultfd") return by_userfaultfd(page);
  if (route == "io_uring") return by_io_uring(page);
  if (route == "shmat") return by_shared_memory(page);
  if (route == "process_madvise") {
    const iovec range{page, kPage};
    const long self = syscall(SYS_pidfd_open, getpid(), 0);
    return syscall(SYS_process_madvise, self, &range, 1, kInstallGuard, 0) > 0 ? 0 : -1;
  }
  void* const other = mmap(nullptr, kPage, PROT_NONE, kPrivate, -1, 0);
  const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
  if (route == "move_away") return result(mremap(page, kPage, kPage, flags, other));
  CHECK(route == "move_over");
  return result(mremap(other, kPage, kPage, flags, page));
}

void show_on_stack() {
  char text[] = "stack";
  show(text);
}

void serve_with(char* page) {
  std::strcpy(page, "text");
  program::serve([page](std::string_view word, long /*number*/) {
    if (word == "show") return show(page) - 1;
    if (word == "forbid_reading") {
      return program::filter_call(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
    }
    if (word == "show_in_threads") {
      // Such stacks are too large for libc to keep, so each is unmapped and the next takes its
      // place.
      pthread_attr_t large;
      pthread_attr_init(&large);
      pthread_attr_setstacksize(&large, 64 << 20);
      pthread_setattr_default_np(&large);
      for (int i = 0; i < 10; ++i) std::thread(show_on_stack).join();
    } else if (word == "show_in_fork_without_it") {
      CHECK(madvise(page, kPage, MADV_DONTFORK) == 0);
      if (fork() == 0) _exit(static_cast<int>(show(page)) - 1);
      int status = 0;
      CHECK(wait(&status) > 0 && status == 0);
    } else {
      long result = 0;
      if (word == "key") return take_away(word, page);  // a key shuts out only its own thread
      std::thread([&] { result = take_away(word, page); }).join();
      return result;
    }
    return 0L;
  });
}

/// The page may have gone by the end, so this never returns.
[[noreturn]] void serve_with_stack_page() {
  alignas(kPage) char pages[3][kPage];
  serve_with(program::opaque(&pages[1][0]));
  _exit(0);
}

char* map_page(int flags, int fd) {
  void* const page = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, flags, fd, 0);
  CHECK(page != MAP_FAILED);
  return static_cast<char*>(page);
}

char* find_page(std::string_view where, const char* path) {
  if (where == "heap") return map_page(kPrivate, -1);
  if (where == "break") {
    std::thread([] {}).join();  // so that malloc has already moved the break
    char* const start = static_cast<char*>(sbrk(2 * kPage));
    return start + kPage - reinterpret_cast<std::uintptr_t>(start) % kPage;
  }
  if (where == "file") {
    file = memfd_create("page", 0);
    CHECK(ftruncate(file, kPage) == 0);
    return map_page(MAP_PRIVATE, file);
  }
  if (where != "library") return in_executable;
  library = dlopen(path, RTLD_NOW);
  CHECK(library != nullptr);
  return static_cast<char*>(dlsym(library, "zeroed")) + 2 * kPage;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string_view where = argv[1];
  if (where == "main_stack") serve_with_stack_page();
  if (where == "thread_stack") std::thread(serve_with_stack_page).join();
  serve_with(find_page(where, argv[2]));
  _exit(0);
}
