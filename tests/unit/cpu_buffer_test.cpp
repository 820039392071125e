#include "fs/buffer/cpu_buffer.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "fs/buffer/record_merger.h"

extern "C" {
#include <traceevent/kbuffer.h>
}

namespace utracefs::fs::cpu_buffer_test {
namespace {

using enum CpuBuffer::WhenFull;
using Bytes = std::vector<std::uint8_t>;
using Written = std::pair<std::uint64_t, Bytes>;

/// Records of every kind of header, with gaps in time that need an extension and that do not.
std::vector<Written> some_records() {
  const auto sizes = rc::gen::element(8, 12, 28, 112, 116, 1000, 4072);
  const auto gaps = rc::gen::element<std::uint64_t>(0, 1, (1 << 27) - 1, 1 << 27, 1ULL << 50);
  std::vector<Written> records;
  std::uint64_t time = 0;
  for (const auto& [size, gap] : *rc::gen::container<std::vector<std::pair<int, std::uint64_t>>>(
           rc::gen::pair(sizes, gaps))) {
    records.emplace_back(time += gap, Bytes(size, static_cast<std::uint8_t>(records.size() + 1)));
  }
  return records;
}

Written take(CpuBuffer& buffer) {
  const CpuBuffer::Entry entry = buffer.front();
  Written record = {entry.time, {entry.bytes.begin(), entry.bytes.end()}};
  buffer.pop(entry);
  return record;
}

std::vector<Written> take_all(CpuBuffer& buffer) {
  std::vector<Written> records;
  while (!buffer.empty()) records.push_back(take(buffer));
  return records;
}

RC_GTEST_PROP(CpuBuffer, KeepsTheNewestAndCountsTheRest, ()) {
  CpuBuffer buffer(4096, *rc::gen::inRange(2, 20));
  std::vector<Written> records = some_records();
  for (const auto& [time, bytes] : records) RC_ASSERT(buffer.append(time, bytes, kOverwrite));
  RC_ASSERT(buffer.take_lost() == buffer.counters().overwritten);
  records.erase(records.begin(),
                records.begin() + static_cast<std::ptrdiff_t>(buffer.counters().overwritten));
  RC_ASSERT(take_all(buffer) == records);
}

RC_GTEST_PROP(CpuBuffer, KeepsTheOldestWithoutGapsIfItMayNotOverwrite, ()) {
  CpuBuffer buffer(4096, *rc::gen::inRange(2, 20));
  std::vector<Written> records = some_records();
  for (const auto& [time, bytes] : records) buffer.append(time, bytes, kDrop);
  records.resize(records.size() - buffer.counters().dropped);
  RC_ASSERT(take_all(buffer) == records);
}

RC_GTEST_PROP(CpuBuffer, GivesPagesThatLibtraceeventDecodes, ()) {
  CpuBuffer buffer(4096, 8);
  const std::vector<Written> records = some_records();
  for (const auto& [time, bytes] : records) buffer.append(time, bytes, kOverwrite);
  std::uint64_t lost = buffer.counters().overwritten;
  std::vector<Written> decoded(records.begin(),
                               records.begin() + static_cast<std::ptrdiff_t>(lost));
  if (!buffer.empty() && *rc::gen::arbitrary<bool>()) {
    lost -= buffer.take_lost();
    decoded.push_back(take(buffer));
  }

  const std::unique_ptr<kbuffer, void (*)(kbuffer*)> reader(
      kbuffer_alloc(KBUFFER_LSIZE_8, KBUFFER_ENDIAN_LITTLE), kbuffer_free);
  for (bool is_first = true; !buffer.empty(); is_first = false) {
    std::string page;
    buffer.take_page(page);
    RC_ASSERT(page.size() == 4096U);
    kbuffer_load_subbuffer(reader.get(), page.data());
    const int missed = kbuffer_missed_events(reader.get());  // -1 if there was no room to say
    const int expected = is_first ? static_cast<int>(lost) : 0;
    RC_ASSERT(missed == expected || (missed == -1 && expected != 0));
    unsigned long long time = 0;
    for (void* data = kbuffer_read_event(reader.get(), &time); data != nullptr;
         data = kbuffer_next_event(reader.get(), &time)) {
      const auto* bytes = static_cast<std::uint8_t*>(data);
      decoded.emplace_back(time, Bytes(bytes, bytes + kbuffer_event_size(reader.get())));
    }
  }
  RC_ASSERT(decoded == records);
}

RC_GTEST_PROP(RecordMerger, GivesTheRecordsOfAllCpusInTimeOrder, ()) {
  TraceBuffer buffer(9);
  const auto cpus = *rc::gen::container<std::vector<std::uint32_t>>(rc::gen::inRange(0U, 9U));
  std::uint64_t time = 0;
  for (const std::uint32_t cpu : cpus) buffer[cpu].append(++time, Bytes(8), kOverwrite);
  std::vector<std::uint32_t> merged;
  for (RecordMerger merger(buffer, {}); !merger.empty(); merger.pop()) {
    merged.push_back(merger.front().cpu);
  }
  RC_ASSERT(merged == cpus);
}

TEST(CpuBuffer, ASharedCopyOutlastsOverwriting) {
  CpuBuffer buffer(4096, 2);
  buffer.append(1, Bytes(100, 7), kOverwrite);
  CpuBuffer copy = buffer.share();
  for (int time = 2; time < 1000; ++time) buffer.append(time, Bytes(100, 9), kOverwrite);
  EXPECT_EQ(take_all(copy), (std::vector<Written>{{1, Bytes(100, 7)}}));
}

TEST(CpuBuffer, PadsARecordWithZerosInAPageThatWasUsedBefore) {
  CpuBuffer buffer(4096, 2);
  buffer.append(1, Bytes(100, 7), kOverwrite);
  take(buffer);
  buffer.append(2, Bytes(5, 1), kOverwrite);
  EXPECT_EQ(take(buffer).second, (Bytes{1, 1, 1, 1, 1, 0, 0, 0}));
}

}  // namespace
}  // namespace utracefs::fs::cpu_buffer_test
