#include "probes/agent/process.h"

#include "probes/agent/regions.h"

namespace utracefs::agent {

std::uint8_t no_active_sites[kMaxSites];
constinit Gate gate{};
constinit Process process{};
constinit AgentInfo info{};

}  // namespace utracefs::agent

const void* utracefs_active_sites = utracefs::agent::no_active_sites;
