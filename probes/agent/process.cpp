#include "probes/agent/process.h"

#include "probes/agent/regions.h"

namespace utracefs::agent {

[[gnu::section(".bss.large")]] std::uint8_t no_active_sites[kMaxSites];
[[gnu::section(".bss.large")]] constinit Gate gate{};
constinit Process process{};
constinit AgentInfo info{};

}  // namespace utracefs::agent

const void* utracefs_active_sites = utracefs::agent::no_active_sites;
