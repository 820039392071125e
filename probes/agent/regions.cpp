#include "probes/agent/regions.h"

#include <linux/membarrier.h>
#include <sys/mman.h>

#include <ctime>
#include <utility>

#include "probes/agent/notes.h"

namespace utracefs::agent {
namespace {

template <typename T>
bool map_region(T*& region, std::size_t size, int protection, int fd, int placement) {
  const int flags = MAP_SHARED | MAP_NORESERVE | (region != nullptr ? placement : 0);
  const long address = system_call(SYS_mmap, region, size, protection, flags, fd, 0);
  if (failed(address)) return false;
  if (size > Notes::kSize) system_call(SYS_madvise, address, size, MADV_DONTDUMP);
  region = reinterpret_cast<T*>(address);
  return true;
}

void unmap_tail(const void* region, std::size_t kept, std::size_t size) {
  system_call(SYS_munmap, static_cast<const std::uint8_t*>(region) + kept, size - kept);
}

}  // namespace

bool map_regions(const RawFd (&regions)[Reply::kFdCount], int placement) {
  const Geometry geometry = process.geometry;
  if (!map_region(process.data, geometry.data_size(), PROT_READ | PROT_WRITE,
                  regions[Reply::kDataFd].get(), placement) ||
      !map_region(process.control, geometry.control_size(), PROT_READ,
                  regions[Reply::kControlFd].get(), placement)) {
    return false;
  }
  const auto* records =
      reinterpret_cast<const std::uint8_t*>(process.control) + geometry.records_offset();
  if (!map_region(records, geometry.control_size() - geometry.records_offset(), PROT_READ,
                  regions[Reply::kRecordsFd].get(), MAP_FIXED)) {
    return false;
  }
  auto* const data = reinterpret_cast<std::uint8_t*>(process.data);
  process.pools = PoolArea(data + geometry.pools_offset(), geometry.pools_size());
  process.chunks = data + geometry.chunks_offset();
  process.chunk_mask = (geometry.chunks_size() - 1) & ~7U;
  utracefs_active_sites = process.control->active;
  return true;
}

bool map_engine_regions(const RawFd (&regions)[Reply::kFdCount]) {
  return map_region(process.liveness, kPageSize, PROT_READ, regions[Reply::kLivenessFd].get(),
                    MAP_FIXED) &&
         map_region(notes, Notes::kSize, PROT_READ | PROT_WRITE, regions[Reply::kNotesFd].get(),
                    MAP_FIXED);
}

void unmap_regions() {
  utracefs_active_sites = no_active_sites;
  unmap_tail(std::exchange(process.control, nullptr), 0, process.geometry.control_size());
  unmap_tail(std::exchange(process.data, nullptr), 0, process.geometry.data_size());
  unmap_tail(std::exchange(process.liveness, nullptr), 0, kPageSize);
  unmap_tail(std::exchange(notes, nullptr), 0, Notes::kSize);
}

bool handlers_have_left() {
  if (process.data == nullptr) return true;
  const long pid = system_call(SYS_getpid);
  system_call(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
  int naps = 0;
  for (std::uint32_t i = 0; i < process.data->slots_used && i < kMaxThreads; ++i) {
    while (process.data->slots[i].sequence % 2 != 0 &&
           system_call(SYS_tgkill, pid, Owner::tid(process.data->owners[i]), 0) == 0) {
      if (++naps > 200) return false;
      // nanosleep would overwrite the kernel's record of a sleep that the injector interrupted.
      timespec nap{0, 1'000'000};
      system_call(SYS_ppoll, nullptr, 0, &nap, nullptr, 0);
    }
  }
  return true;
}

Geometry geometry_within(std::uint64_t limit) {
  Geometry geometry;
  while (geometry.shrink < Geometry::kMaxShrink && geometry.data_size() > limit / 32) {
    ++geometry.shrink;
  }
  return geometry;
}

void shrink_regions(Geometry smaller) {
  unmap_tail(process.control, smaller.control_size(), process.geometry.control_size());
  unmap_tail(process.data, smaller.data_size(), process.geometry.data_size());
  process.geometry = smaller;
}

void keep_only_headers() {
  utracefs_active_sites = no_active_sites;
  unmap_tail(process.control, Geometry::round_up(offsetof(Control, active)),
             process.geometry.control_size());
  unmap_tail(process.data, Geometry::round_up(offsetof(Data, owners)),
             process.geometry.data_size());
}

void hide_parents_records() {
  system_call(SYS_mmap, process.data, process.geometry.data_size(), PROT_READ | PROT_WRITE,
              MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

}  // namespace utracefs::agent
