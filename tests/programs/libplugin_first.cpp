// A plugin of plugin_host. Its constructor calls plugin_work(-1).

#include "tests/lib/program.h"

PROBED long plugin_work(long number) {
  static volatile long factor = 7;
  return number * factor;
}

[[gnu::constructor]] static void on_load() { CHECK(plugin_work(-1) == -7); }
