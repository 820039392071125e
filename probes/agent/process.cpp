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
