// On "left N" or "right N", calls step() for 0 to N - 1 by way of left() or right() and then
// relay(). On "turns N", two threads take turns: one calls signal_step(n), the other then step(n).
// On "descend N", recurses N deep.
// compile: -O2 -fomit-frame-pointer
#include <pthread.h>
#include <semaphore.h>

#include "tests/lib/program.h"

using program::opaque;

PROBED long step(long number) { return opaque(number) + 1; }
PROBED long signal_step(long number) { return opaque(number) + 2; }
PROBED long relay(long number) { return opaque(step(number)); }
PROBED long left(long number) { return opaque(relay(number)) - 1; }
PROBED long right(long number) { return opaque(relay(number)) - 2; }
PROBED long descend(long depth) { return depth == 1 ? 1 : opaque(descend(depth - 1)) + 1; }

namespace {

struct Turns {
  long count = 0;
  sem_t first{};
  sem_t second{};
};

void take_turns(long count) {
  Turns turns{count};
  CHECK(sem_init(&turns.first, 0, 0) == 0 && sem_init(&turns.second, 0, 0) == 0);
  const auto follow = [](void* shared) -> void* {
    Turns& turns = *static_cast<Turns*>(shared);
    for (long number = 0; number < turns.count; ++number) {
      CHECK(sem_wait(&turns.second) == 0 && step(number) == number + 1);
      CHECK(sem_post(&turns.first) == 0);
    }
    return nullptr;
  };
  pthread_t follower{};
  CHECK(pthread_create(&follower, nullptr, follow, &turns) == 0);
  for (long number = 0; number < count; ++number) {
    CHECK(signal_step(number) == number + 2);
    CHECK(sem_post(&turns.second) == 0 && sem_wait(&turns.first) == 0);
  }
  CHECK(pthread_join(follower, nullptr) == 0);
}

}  // namespace

int main() {
  program::serve([](std::string_view word, long count) {
    if (word == "turns") take_turns(count);
    if (word == "descend") CHECK(descend(count) == count);
    for (long number = 0; word == "left" && number < count; ++number) CHECK(left(number) == number);
    for (long number = 0; word == "right" && number < count; ++number) {
      CHECK(right(number) == number - 1);
    }
    return count;
  });
}
