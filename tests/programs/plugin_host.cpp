// Loads plugins by bare name, so that only $ORIGIN finds them. Linking to one just sets that path.
//
// "open 1" or "open 2" loads one and answers the address of its plugin_work(); "call N" calls that,
// and "close" unloads it. "host N" calls host_work(). "churn" allocates, loads and unloads without
// a rest, on its only thread, and answers when the next command comes.
// link: -Wl,--as-needed libplugin_first
// needs: libplugin_second

#include <dlfcn.h>
#include <poll.h>

#include "tests/lib/program.h"

PROBED long host_work(long number) {
  static volatile long factor = 5;
  return number * factor;
}

namespace {

void* plugin = nullptr;
long plugin_number = 0;
long (*plugin_work)(long) = nullptr;

long open_plugin(long number) {
  plugin_number = number;
  plugin = dlopen(number == 1 ? "libplugin_first.so" : "libplugin_second.so", RTLD_NOW);
  CHECK(plugin != nullptr);
  plugin_work = reinterpret_cast<long (*)(long)>(dlsym(plugin, "plugin_work"));
  return reinterpret_cast<long>(plugin_work);
}

void call_plugin(long count) {
  for (long i = 0; i < count; ++i) CHECK(plugin_work(i) == (plugin_number == 1 ? 7 * i : i + 14));
}

void churn_until_next_command() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  for (long round = 0; poll(&input, 1, 0) == 0; ++round) {
    void* blocks[64];
    for (std::size_t i = 0; i < 64; ++i) blocks[i] = program::opaque(std::malloc(i * 97 + 1));
    open_plugin(round % 2 + 1);
    call_plugin(2);
    CHECK(dlclose(plugin) == 0);
    for (void* block : blocks) std::free(block);
  }
}

}  // namespace

int main() {
  program::serve([](std::string_view word, long number) -> long {
    if (word == "open") return open_plugin(number);
    if (word == "close") return dlclose(plugin);
    if (word == "call") call_plugin(number);
    if (word == "churn") churn_until_next_command();
    for (long i = 0; word == "host" && i < number; ++i) CHECK(host_work(i) == 5 * i);
    return number;
  });
}
