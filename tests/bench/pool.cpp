// A pop and a push of the pool, beside the usual ways to keep free objects.
#include "probes/abi/pool.h"

#include <benchmark/benchmark.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <utility>
#include <vector>

namespace {

using utracefs::agent::Pool;
constexpr std::uint32_t kObjects = 256;

/// The loop alone.
struct Nothing {
  static std::uint32_t pop(std::uint32_t cpu) { return cpu + 1; }
  void push(std::uint32_t /*cpu*/, std::uint32_t /*object*/) {}
};

class Rings {
 public:
  std::uint32_t pop(std::uint32_t cpu) { return pool_.pop(cpu); }
  void push(std::uint32_t cpu, std::uint32_t object) { pool_.push(cpu, object); }

 private:
  struct alignas(64) Line {
    std::uint8_t bytes[64];
  };
  Pool::Shape shape_ = Pool::Shape::of(kObjects, 8, sysconf(_SC_NPROCESSORS_CONF));
  std::vector<Line> memory_{shape_.size() / sizeof(Line) + 1};
  Pool pool_ = Pool::create(reinterpret_cast<std::uint8_t*>(memory_.data()), shape_);
};

class MutexList {
 public:
  MutexList() {
    for (std::uint32_t object = 1; object <= kObjects; ++object) push(0, object);
  }
  std::uint32_t pop(std::uint32_t /*cpu*/) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(top_, next_[top_]);
  }
  void push(std::uint32_t /*cpu*/, std::uint32_t object) {
    const std::scoped_lock lock(mutex_);
    next_[object] = std::exchange(top_, object);
  }

 private:
  std::mutex mutex_;
  std::uint32_t top_ = 0;
  std::array<std::uint32_t, kObjects + 1> next_{};
};

/// The top has a count of changes in its upper half, against ABA.
class LockFreeStack {
 public:
  LockFreeStack() {
    for (std::uint32_t object = 1; object <= kObjects; ++object) push(0, object);
  }
  std::uint32_t pop(std::uint32_t /*cpu*/) {
    std::uint64_t top = top_.load();
    while (!top_.compare_exchange_weak(top, changed(top, next_[static_cast<std::uint32_t>(top)]))) {
    }
    return static_cast<std::uint32_t>(top);
  }
  void push(std::uint32_t /*cpu*/, std::uint32_t object) {
    std::uint64_t top = top_.load();
    do {
      next_[object].store(static_cast<std::uint32_t>(top), std::memory_order_relaxed);
    } while (!top_.compare_exchange_weak(top, changed(top, object)));
  }

 private:
  static std::uint64_t changed(std::uint64_t top, std::uint32_t object) {
    return ((top >> 32) + 1) << 32 | object;
  }

  std::atomic<std::uint64_t> top_ = 0;
  std::array<std::atomic<std::uint32_t>, kObjects + 1> next_{};
};

template <typename Store>
void pop_and_push(benchmark::State& state) {
  static Store store;
  for ([[maybe_unused]] const auto round : state) {
    const auto cpu = static_cast<std::uint32_t>(sched_getcpu());
    std::uint32_t object = store.pop(cpu);
    benchmark::DoNotOptimize(object);
    if (object != 0) store.push(cpu, object);
  }
  state.SetItemsProcessed(state.iterations());
}

/// The loop by which the kernel's objpool was measured: its "native" rate is that of a system call.
template <typename Store>
void around_a_system_call(benchmark::State& state) {
  static Store store;
  for ([[maybe_unused]] const auto round : state) {
    const auto cpu = static_cast<std::uint32_t>(sched_getcpu());
    const std::uint32_t object = store.pop(cpu);
    prctl(PR_GET_DUMPABLE);
    if (object != 0) store.push(cpu, object);
  }
  state.SetItemsProcessed(state.iterations());
}

BENCHMARK(around_a_system_call<Nothing>)->Name("native")->ThreadRange(1, 64)->UseRealTime();
BENCHMARK(around_a_system_call<Rings>)->Name("wrapped")->ThreadRange(1, 64)->UseRealTime();
BENCHMARK(pop_and_push<Nothing>)->Name("empty")->ThreadRange(1, 64)->UseRealTime();
BENCHMARK(pop_and_push<Rings>)->Name("pool")->ThreadRange(1, 64)->UseRealTime();
BENCHMARK(pop_and_push<MutexList>)->Name("mutex")->ThreadRange(1, 64)->UseRealTime();
BENCHMARK(pop_and_push<LockFreeStack>)->Name("lifo")->ThreadRange(1, 64)->UseRealTime();

}  // namespace
