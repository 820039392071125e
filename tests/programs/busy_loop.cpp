// Spends most of its CPU time in a call that never returns, and some of its life asleep.
// compile: -O2
#include <fcntl.h>

#include "tests/lib/program.h"

using program::opaque;

PROBED long tiny(long n) { return opaque(n) + 1; }
PROBED long doze() { return opaque(static_cast<long>(usleep(2000))); }

PROBED long loop_for_ever() {
  CHECK(close(creat("looping", 0600)) == 0);
  for (long sum = 1;; doze()) {
    for (int round = 0; round < 100'000; ++round) {
      for (int step = 0; step < 50; ++step) sum = opaque(sum * 3 + step);
      tiny(sum);
    }
  }
}

int main() { loop_for_ever(); }
