#pragma once

#include "probes/agent/handshake.h"

#pragma GCC visibility push(hidden)

/// The process's mappings of shared memory. They change only while the gate is shut.
namespace utracefs::agent {

/// What trampolines read in place of Control::active while there is none.
extern std::uint8_t no_active_sites[kMaxSites];

/// The sizes that take a small part of an address space of `limit` bytes.
Geometry geometry_within(std::uint64_t limit);

/// Waits a little for the handlers of the last session to end, and says whether they have.
bool handlers_have_left();

/// With a `placement` of MAP_FIXED they replace the last session's, so that mappings do not pile
/// up. With 0 those stay, for a thread that may still be using them.
bool map_regions(const RawFd (&regions)[Reply::kFdCount], int placement);

/// Maps what all of an engine's targets share, and a forked child has already.
bool map_engine_regions(const RawFd (&regions)[Reply::kFdCount]);

/// Undoes both of those, in a new program that has one thread.
void unmap_regions();

/// Unmaps what lies beyond the smaller sizes. The headers stay, since trampolines and hooks read
/// them whatever the gate says.
void shrink_regions(Geometry smaller);

/// Unmaps all but what hooks read, for a gate that will never open again.
void keep_only_headers();

/// Puts fresh memory in place of the data region, for a child that will not be traced. It is
/// shared, with no one, so that RLIMIT_DATA does not count it.
void hide_parents_records();

}  // namespace utracefs::agent

#pragma GCC visibility pop
