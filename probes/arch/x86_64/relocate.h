#pragma once

#include <span>
#include <vector>

#include "probes/base/address.h"
#include "probes/base/result.h"

namespace utracefs::probes {

/// A field of a trampoline that depends on where things are in a process.
struct Link {
  enum class Kind : std::uint8_t {
    kToModule,  ///< 32 bits, from the trampoline to an address in its module.
    kInModule,  ///< 64 bits, an address in its module.
    kToArena,   ///< 32 bits, from the trampoline to its arena's header.
    kInAgent,   ///< 64 bits, an address in the agent.
  };

  std::uint16_t offset;
  Kind kind;
};

struct RelocatedCode {
  /// Where an original instruction starts, and where its stand-in does, each from its code's start.
  struct Origin {
    std::uint16_t original;
    std::uint16_t relocated;
  };

  std::vector<std::uint8_t> bytes;
  std::vector<Origin> origins;
  std::vector<Link> links;  ///< In order.
  std::size_t exit = 0;     ///< Where the stand-ins end, and the jump back, if any, starts.
};

/// Room to leave before the stand-ins of some instructions, which then counts as their start.
struct Gaps {
  std::uint64_t before = 0;  ///< A bit for each one's offset in the original code.
  std::size_t size = 0;

  bool is_before(std::size_t offset) const { return offset < 64 && (before >> offset & 1) != 0; }
};

/// Code for address `to` that does what the whole instructions in `code` do at `from`, and then
/// goes on after them. A call pushes its original return address. Fails with ERANGE if an operand
/// is out of reach from `to`.
Result<RelocatedCode> relocate(std::span<const std::uint8_t> code, RemoteAddress from,
                               RemoteAddress to, Gaps gaps = {});

}  // namespace utracefs::probes
