// What kernel-check.sh traces. With -DPLUGIN, the library that it loads. Commands:
//   call N    calls work() and wide() N times
//   fork N    has a child do that
//   become    has a child answer from now on
//   plugin N  loads the library, and calls plugin_work() N times
//   spin      starts a thread that keeps calling busy(), and one that blocks in a large write
//   drain     reads what that one writes, and checks that it was one whole write

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

#include "tests/lib/program.h"

#ifdef PLUGIN
PROBED long plugin_work(long number) { return number * 1000003 + 9; }
#else
PROBED long work(long number) { return number * 1000003 + 7; }
PROBED long busy(long number) { return number * 1000003 + 8; }

// Short instructions with no padding nearby, so that its jump has to cover several.
extern "C" long wide(long number);
asm(R"(
  .text
  .globl wide
  .type wide, @function
wide:
  .cfi_startproc
  xchg %eax, %edi
  .rept 100
  inc %eax
  .endr
  ret
  .cfi_endproc
  .size wide, . - wide
)");

namespace {

char block[1 << 18];
int ends[2];
pthread_t writer;

void call(long count) {
  for (long i = 0; i < count; ++i) CHECK(work(i) == i * 1000003 + 7 && wide(i) == i + 100);
}

void call_in_child(long count) {
  if (fork() == 0) {
    call(count);
    _exit(0);
  }
  int status = -1;
  CHECK(wait(&status) > 0 && status == 0);
}

void go_on_in_child() {
  if (fork() == 0) return;
  int status = -1;
  _exit(wait(&status) > 0 && status == 0 ? 0 : 1);
}

void call_plugin(long count) {
  void* const plugin = dlopen("$ORIGIN/plugin.so", RTLD_NOW);
  CHECK(plugin != nullptr);
  const auto function = reinterpret_cast<long (*)(long)>(dlsym(plugin, "plugin_work"));
  for (long i = 0; i < count; ++i) CHECK(function(i) == i * 1000003 + 9);
}

void start_threads() {
  const auto keep_calling = [](void*) -> void* {
    for (long i = 0;; ++i) CHECK(busy(i) == i * 1000003 + 8 && usleep(1000) == 0);
  };
  const auto write_block = [](void*) -> void* {
    CHECK(write(ends[1], block, sizeof block) == sizeof block);
    return nullptr;
  };
  pthread_t caller{};
  CHECK(pipe(ends) == 0 && pthread_create(&writer, nullptr, write_block, nullptr) == 0);
  CHECK(pthread_create(&caller, nullptr, keep_calling, nullptr) == 0);
}

void drain() {
  char page[4096];
  for (long left = sizeof block; left > 0;) left -= read(ends[0], page, sizeof page);
  CHECK(pthread_join(writer, nullptr) == 0);
}

}  // namespace

int main() {
  program::serve([](std::string_view word, long count) {
    if (word == "call") call(count);
    if (word == "fork") call_in_child(count);
    if (word == "become") go_on_in_child();
    if (word == "plugin") call_plugin(count);
    if (word == "spin") start_threads();
    if (word == "drain") drain();
    return count;
  });
}
#endif
