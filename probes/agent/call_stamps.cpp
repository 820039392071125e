#include "probes/agent/call_stamps.h"

#include <ctime>

#include "probes/agent/permissions.h"

namespace utracefs::agent {
namespace {

struct Stamp {
  std::atomic<std::uint64_t> key;  ///< 0 if it is free.
  std::atomic<std::uint64_t> time;
};

/// The places where a call's stamp may be.
class Places {
 public:
  static constexpr std::uint64_t kCount = 16;

  Places(const ProbeRecord& record, CallKey call) {
    constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;
    const std::uint64_t probe = std::uint64_t{record.binding} << 8 | call.depth;
    key_ = (call.stack_slot * kScatter + probe * (kScatter >> 8)) | 1;
    // Frames that are near each other share pages of the table.
    const std::uint64_t stack = ((call.stack_slot >> 16 << 28) + probe) * kScatter >> 40;
    const std::uint64_t buckets = process.geometry.stamps_size() / sizeof(Stamp) / kCount;
    first_ = reinterpret_cast<Stamp*>(reinterpret_cast<std::uint8_t*>(process.data) +
                                      process.geometry.stamps_offset()) +
             ((stack + call.stack_slot / 64) & (buckets - 1)) * kCount;
  }

  std::uint64_t key() const { return key_; }
  Stamp* begin() const { return first_; }
  Stamp* end() const { return first_ + kCount; }

  Stamp* find(std::uint64_t key) const {
    for (Stamp& place : *this) {
      if (place.key.load(std::memory_order_relaxed) == key) return &place;
    }
    return nullptr;
  }
  Stamp* oldest() const {
    Stamp* found = first_;
    for (Stamp& place : *this) found = place.time < found->time ? &place : found;
    return found;
  }

 private:
  std::uint64_t key_;
  Stamp* first_;
};

}  // namespace

void stamp_call(const ProbeRecord& record, CallKey call, std::uint64_t stamp) {
  // An even key marks a place whose time is being written.
  constexpr std::uint64_t kBusy = 2;
  const Places places(record, call);
  for (std::uint64_t attempt = 0; attempt < Places::kCount; ++attempt) {
    std::uint64_t seen = places.key();
    Stamp* place = places.find(seen);
    if (place == nullptr) place = places.find(seen = 0);
    if (place == nullptr) seen = (place = places.oldest())->key;
    if (seen == kBusy || !place->key.compare_exchange_strong(seen, kBusy)) continue;
    place->time.store(stamp, std::memory_order_relaxed);
    return place->key.store(places.key(), std::memory_order_release);  // pairs with take_stamp
  }
}

bool take_stamp(const ProbeRecord& record, CallKey call, std::uint64_t& stamp) {
  const Places places(record, call);
  std::uint64_t key = places.key();
  Stamp* const place = places.find(key);
  if (place == nullptr) return false;
  stamp = place->time.load();
  return place->key.compare_exchange_strong(key, 0);
}

std::uint64_t thread_cpu_time() {
  timespec time{};
  handler_call(HandlerCall::kClock, CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<std::uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

}  // namespace utracefs::agent
