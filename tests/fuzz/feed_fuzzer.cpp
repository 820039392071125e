// Fills a target's data region as the input says, and drains it.
// sources: probes/engine/drain/cpu_count.cpp probes/elf/*.cpp
// sources: probes/arch/x86_64/*.cpp probes/code/*.cpp
#include <unistd.h>

#include <cstdlib>

#include "probes/engine/drain/merger.h"

namespace utracefs::probes {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

/// Holds the engine to what hit.h promises.
class StrictConsumer : public HitConsumer {
 public:
  void on_hits(std::span<const Hit> hits) override {
    for (const Hit& hit : hits) {
      const auto& layout = *static_cast<const DataLayout*>(hit.cookie);
      require(hit.time >= std::exchange(last_time_, hit.time) && hit.cpu < cpu_count());
      require(hit.data.size() >= layout.fixed_size && hit.data.size() <= kMaxDataBytes);
      require(hit.stack.size() <= Unwinder::kMaxFrames);
      on_task(*hit.task);
      for (const std::uint16_t at : layout.strings) {
        std::uint32_t word = 0;
        std::memcpy(&word, &hit.data[at], sizeof word);
        require((word & 0xffff) + (word >> 16) <= hit.data.size());
        require(word >> 16 == 0 || hit.data[(word & 0xffff) + (word >> 16) - 1] == 0);
      }
    }
  }
  void on_task(const Task& task) override { require(task.tid > 0 && task.name.size() <= 15); }
  void on_dropped(void* cookie, std::uint32_t cpu, std::uint64_t count) override {
    require(cookie != nullptr && cpu < cpu_count() && count > 0);
  }

 private:
  std::uint64_t last_time_ = 0;
};

/// The places that the reader looks at. An input is a series of writes into them.
std::vector<std::span<std::uint8_t>> places_in(const SharedMemory& shared) {
  agent::Data& data = shared.data();
  const auto bytes = [](auto* first, std::size_t count) {
    return std::span(reinterpret_cast<std::uint8_t*>(first), count * sizeof *first);
  };
  std::uint8_t* const chunks = shared.data_region.bytes() + shared.geometry.chunks_offset();
  constexpr std::size_t kPiece = 256;
  return {bytes(shared.data_region.bytes(), 128),
          bytes(data.owners, 2),
          bytes(data.slots, 2),
          bytes(data.counters, 4),
          bytes(shared.pools(), kPiece),
          bytes(chunks, kPiece),
          bytes(chunks + agent::kChunkSize - kPiece, kPiece),
          bytes(chunks + agent::kChunkSize, kPiece),
          bytes(chunks + shared.geometry.chunks_size() - kPiece, kPiece)};
}

std::vector<HitSource> make_sources() {
  std::vector<HitSource> sources;
  for (const DataLayout& layout : {DataLayout{}, DataLayout{16, {}}, DataLayout{9, {1, 5}}}) {
    auto form = std::make_shared<HitForm>();
    form->layout = layout;
    form->cookie = &form->layout;
    form->on_return = layout.fixed_size == 16;
    sources.emplace_back(form, 0, ImageAddress{});
  }
  return sources;
}

void drain_input(std::span<const std::uint8_t> input) {
  static const std::shared_ptr<SharedMemory> shared =
      *SharedMemory::create({agent::Geometry::kMaxShrink});
  static const auto places = places_in(*shared);
  static const std::vector<HitSource> sources = make_sources();
  static StrictConsumer consumer;
  static std::atomic<std::uint64_t> last_look;
  static Merger merger(consumer, last_look);

  for (const std::span<std::uint8_t> place : places) std::ranges::fill(place, 0);
  agent::Data& data = shared->data();
  data.canary = agent::Data::kCanary;
  data.slots_used = 2;
  for (const std::uint32_t slot : {0, 1}) {
    data.slots[slot].first_chunk = slot + 1;
    data.slots[slot].head = slot * agent::kChunkSize;
  }
  const auto table = std::make_shared<HitSources>();
  for (std::uint32_t i = 0; i < sources.size(); ++i) table->set(i, &sources[i]);
  const auto feed =
      std::make_shared<Feed>(shared, table, Task{getpid(), getpid(), 0, "fuzzer"}, false);
  feed->change_modules({{{}, {}, std::make_shared<Placement>(), 0}})();
  merger.add(feed);

  const auto drain = [&] {
    const rcu::ReadSection section;
    merger.run();
    feed->tidy(consumer);
  };
  while (input.size() >= 3) {
    const std::size_t size = std::min<std::size_t>(input[2], input.size() - 3);
    const std::span<std::uint8_t> place = places[input[0] % 128 % places.size()];
    const std::size_t offset = input[1] % place.size();
    std::memcpy(&place[offset], input.data() + 3, std::min(size, place.size() - offset));
    if (input[0] >= 128) drain();
    input = input.subspan(3 + size);
  }
  merger.mark([&] { merger.remove(*feed); });
  drain();
}

}  // namespace
}  // namespace utracefs::probes

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  utracefs::probes::drain_input({data, size});
  return 0;
}
