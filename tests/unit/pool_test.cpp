#include "probes/abi/pool.h"

#include <gtest/gtest.h>
#include <sys/time.h>

#include <csignal>
#include <random>
#include <set>
#include <thread>
#include <vector>

namespace utracefs::agent {
namespace {

/// A pool whose objects each say whether they are out.
class CheckedPool {
 public:
  CheckedPool(std::uint32_t objects, std::uint32_t cpus)
      : shape_(Pool::Shape::of(objects, sizeof(std::uint64_t), cpus)),
        memory_(shape_.size() / sizeof(std::uint64_t)),
        pool(Pool::create(reinterpret_cast<std::uint8_t*>(memory_.data()), shape_)) {}

  Pool::Object take(std::uint32_t cpu) {
    const Pool::Object object = pool.pop(cpu);
    if (object != 0 && is_out(object).exchange(1) != 0) ++faults;
    return object;
  }
  void give(std::uint32_t cpu, Pool::Object object) {
    if (object == 0) return;
    if (is_out(object).exchange(0) != 1 || !pool.push(cpu, object)) ++faults;
  }
  std::set<Pool::Object> take_all() {
    std::set<Pool::Object> objects;
    while (const Pool::Object object = take(0)) objects.insert(object);
    return objects;
  }
  void scribble(std::mt19937_64& random) {
    memory_[1 + random() % (memory_.size() - 1)] = random() >> random() % 64;
  }

 private:
  std::atomic_ref<std::uint64_t> is_out(Pool::Object object) const {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(pool.address(object)));
  }

  Pool::Shape shape_;
  std::vector<std::uint64_t> memory_;

 public:
  const Pool pool;
  std::atomic<int> faults = 0;
};

std::atomic<CheckedPool*> interrupted_pool;
std::atomic<int> pool_interruptions;

/// Goes round a ring more than once, so that the interrupted operation's position is a lap old.
void use_pool_in_signal(int /*signal*/) {
  CheckedPool* const pool = interrupted_pool;
  for (std::uint32_t i = 0; pool != nullptr && i < 40; ++i) pool->give(i / 20, pool->take(i / 20));
  ++pool_interruptions;
}

void churn_under_signals(CheckedPool& pool) {
  interrupted_pool = &pool;
  pool_interruptions = 0;
  const auto previous = std::signal(SIGALRM, use_pool_in_signal);
  itimerval timer{{0, 200}, {0, 200}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  std::vector<std::thread> threads;
  threads.reserve(4);
  const auto churn = [&pool](std::uint32_t seed) {
    std::minstd_rand random(seed);
    while (pool_interruptions < 1000) {
      const Pool::Object first = pool.take(random() % 2);
      const Pool::Object second = pool.take(random() % 2);
      pool.give(random() % 2, first);
      pool.give(random() % 2, second);
    }
  };
  for (std::uint32_t seed = 1; seed <= 4; ++seed) threads.emplace_back(churn, seed);
  churn(5);
  for (std::thread& thread : threads) thread.join();
  timer = {};
  setitimer(ITIMER_REAL, &timer, nullptr);
  std::signal(SIGALRM, SIG_IGN);  // discards one that is pending
  std::signal(SIGALRM, previous);
  interrupted_pool = nullptr;
}

TEST(Pool, HandsOutEachObjectOnceAndThenNone) {
  CheckedPool pool(100, 4);
  const std::set<Pool::Object> objects = pool.take_all();
  EXPECT_EQ(objects.size(), 100);
  EXPECT_EQ(pool.take(3), 0);
  for (const Pool::Object object : objects) pool.give(2, object);
  EXPECT_EQ(pool.take_all(), objects);
  EXPECT_EQ(pool.faults, 0);
}

TEST(Pool, ConservesObjectsUnderThreadsSignalsAndExhaustion) {
  CheckedPool pool(8, 2);
  churn_under_signals(pool);
  EXPECT_EQ(pool.take_all().size(), 8);
  EXPECT_EQ(pool.faults, 0);
}

TEST(Pool, ConservesObjectsWhileItsCountersWrapAround) {
  // Positions wrap at 2^64, and the laps of a ring of eight at 2^51.
  for (const std::uint64_t wrap : {std::uint64_t{0}, std::uint64_t{1} << 51}) {
    CheckedPool pool(8, 2);
    pool.pool.start_at(wrap - 1003);
    churn_under_signals(pool);
    EXPECT_EQ(pool.take_all().size(), 8);
    EXPECT_EQ(pool.faults, 0);
  }
}

TEST(Pool, EndsOnlyWhenTheLastObjectIsBack) {
  CheckedPool pool(16, 2);
  const Pool::Object early = pool.take(0);
  const Pool::Object late = pool.take(1);
  pool.give(1, pool.take(0));
  pool.pool.close();
  pool.give(0, early);
  pool.pool.retire();
  EXPECT_FALSE(pool.pool.finished());
  pool.give(0, late);
  EXPECT_TRUE(pool.pool.finished());
}

TEST(Pool, StaysInBoundsWhateverItsMemoryHolds) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    CheckedPool pool(8, 2);
    for (int i = 0; i < 8; ++i) {
      pool.scribble(random);
      const Pool::Object object = pool.pool.pop(i);
      ASSERT_LE(object, 8);
      pool.pool.push(i, 1);
    }
  }
}

}  // namespace
}  // namespace utracefs::agent
