#pragma once

#include <memory>

#include "probes/abi/call.h"
#include "probes/abi/layout.h"
#include "probes/base/result.h"
#include "probes/base/unique_fd.h"

namespace utracefs::probes {

/// A mapped memfd whose size is sealed, so that no one else can make an access to it fault.
class SharedRegion {
 public:
  enum class Access : std::uint8_t { kOthersRead, kOthersWrite };

  static Result<SharedRegion> create(const char* name, std::size_t size, Access access);

  std::uint8_t* bytes() const { return mapping_.get(); }
  /// -1 after close_fd().
  int fd() const { return fd_.get(); }
  void close_fd() { fd_.reset(); }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::uint8_t* address) const;
  };

  SharedRegion(UniqueFd fd, std::uint8_t* address, std::size_t size)
      : fd_(std::move(fd)), mapping_(address, Unmap{size}) {}

  UniqueFd fd_;
  std::unique_ptr<std::uint8_t, Unmap> mapping_;
};

/// The two regions of one target; see agent/layout.h.
struct SharedMemory {
  static Result<std::shared_ptr<SharedMemory>> create(agent::Geometry geometry);

  agent::Control& control() const {
    return *reinterpret_cast<agent::Control*>(control_region.bytes());
  }
  agent::Data& data() const { return *reinterpret_cast<agent::Data*>(data_region.bytes()); }
  std::uint8_t* pools() const { return data_region.bytes() + geometry.pools_offset(); }
  const std::uint8_t* chunks() const { return data_region.bytes() + geometry.chunks_offset(); }
  /// The descriptors are closed once the agent has been sent them.
  bool has_fds() const { return control_region.fd() >= 0; }
  void close_fds() {
    control_region.close_fd();
    data_region.close_fd();
  }
  /// How many thread slots need a look.
  std::uint32_t slots_used() const;
  /// Gives back the pages of the rings, which a former target would otherwise keep.
  void discard_rings() const;

  agent::Geometry geometry;
  SharedRegion control_region;
  SharedRegion data_region;
};

/// Makes every running thread of every target pass a full barrier, and see changed code.
void barrier_in_targets();

}  // namespace utracefs::probes
