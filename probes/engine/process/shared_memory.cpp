#include "probes/engine/process/shared_memory.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

namespace utracefs::probes {

Result<SharedRegion> SharedRegion::create(const char* name, std::size_t size, Access access) {
  UniqueFd fd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd || ftruncate(fd.get(), static_cast<off_t>(size)) != 0) return os_error(name);
  void* const address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (address == MAP_FAILED) return os_error(name);
  SharedRegion region(std::move(fd), static_cast<std::uint8_t*>(address), size);
  madvise(address, size, MADV_DONTDUMP);
  const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL |
                    (access == Access::kOthersRead ? F_SEAL_FUTURE_WRITE : 0);
  if (fcntl(region.fd(), F_ADD_SEALS, seals) != 0) return os_error(name);
  return region;
}

void SharedRegion::Unmap::operator()(std::uint8_t* address) const { munmap(address, size); }

Result<std::shared_ptr<SharedMemory>> SharedMemory::create(agent::Geometry geometry) {
  if (geometry.shrink > agent::Geometry::kMaxShrink) return Error{EINVAL, "no such geometry"};
  auto control = SharedRegion::create("utracefs-control", geometry.records_offset(),
                                      SharedRegion::Access::kOthersRead);
  if (!control) return control.error();
  auto data = SharedRegion::create("utracefs-data", geometry.data_size(),
                                   SharedRegion::Access::kOthersWrite);
  if (!data) return data.error();
  auto memory =
      std::make_shared<SharedMemory>(SharedMemory{geometry, *std::move(control), *std::move(data)});
  memory->data().canary = agent::Data::kCanary;
  // The pages that the first probe needs.
  agent::Control& tables = memory->control();
  tables.use_tsc = 0;
  tables.active[0] = agent::Control::kOff;
  tables.quick[0] = agent::QuickRecords{};
  tables.lists[0] = 0;
  tables.admitted[0] = 0;
  tables.biases[0] = 0;
  return memory;
}

std::uint32_t SharedMemory::slots_used() const {
  return std::min(data().slots_used.load(), agent::kMaxThreads);
}

void SharedMemory::discard_rings() const {
  madvise(data_region.bytes() + geometry.chunks_offset(), geometry.chunks_size(), MADV_REMOVE);
}

void barrier_in_targets() {
  // Where this is refused, so is the agents' registration for it, and they use fences instead.
  syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
}

}  // namespace utracefs::probes
