#include "probes/agent/process.h"

namespace utracefs::agent {
namespace {

std::uint8_t no_active_sites[kMaxSites];

}  // namespace

constinit Gate gate{};
constinit Process process{};
constinit AgentInfo info{};

}  // namespace utracefs::agent

const void* utracefs_active_sites = utracefs::agent::no_active_sites;

// The compiler may call these, and libc's may be probed. The directives keep them private.
asm(".hidden memcpy\n.hidden memset");

extern "C" void* memcpy(void* to, const void* from, std::size_t size) noexcept {
  utracefs::machine::copy_bytes(to, from, size);
  return to;
}

extern "C" void* memset(void* to, int value, std::size_t size) noexcept {
  utracefs::machine::fill_bytes(to, value, size);
  return to;
}
