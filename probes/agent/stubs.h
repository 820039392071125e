#pragma once

#include <atomic>

#include "probes/x86_64/hit_frame.h"

#pragma GCC visibility push(hidden)

extern "C" const std::uint8_t utracefs_return_stubs[];
extern "C" utracefs::agent::StubRecord utracefs_stub_records[];

/// The table of return stubs. A stub is given out for good, so no one has to know when the last
/// thread has left it.
namespace utracefs::agent {

/// The record of the stub that holds `address`, or null.
inline const StubRecord* stub_at(std::uint64_t address) {
  const std::uint64_t number =
      (address - reinterpret_cast<std::uint64_t>(utracefs_return_stubs)) / StubRecord::kStubSize;
  return number < StubRecord::kCount ? &utracefs_stub_records[number] : nullptr;
}

/// The address of a stub that does what `wanted` says, or 0 if all are taken.
std::uint64_t stub_for(const StubRecord& wanted);

}  // namespace utracefs::agent

#pragma GCC visibility pop
