// A plugin of plugin_host with other code where the first has its own, so a stale patch shows.

#include "tests/lib/program.h"

PROBED long plugin_work(long number) {
  static volatile long offset = 11;
  return program::opaque(number + 3) + offset;
}

[[gnu::constructor]] static void on_load() { CHECK(plugin_work(-1) == 13); }
