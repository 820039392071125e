#pragma once

#include <optional>

#include "probes/elf/image.h"
#include "probes/engine/write/batch.h"

namespace utracefs::probes {

/// The first batch of a new program, as finished bytes, for the next processes that run it.
///
/// A build starts thousands of short processes, and each waits for its patches. With a stencil that
/// takes little more than the kernel's copying of the pages.
class Stencil {
 public:
  /// Where things are in one process.
  struct Addresses {
    struct Module {
      std::uint64_t bias;
      std::shared_ptr<const Image> image;
    };
    struct Arena {
      RemoteAddress address;
      std::uint64_t size;
      ArenaHeader header;
    };

    std::vector<Module> modules;
    std::vector<Arena> arenas;
    RemoteAddress active_sites;
  };

  /// `batch` must have filled empty arenas, with a new trampoline for each patch. Nothing if a
  /// module's trampolines are in several arenas.
  static std::optional<Stencil> of(const CodeBatch& batch, const Addresses& addresses);

  /// How much of each arena it fills.
  const std::vector<std::uint64_t>& arenas_used() const { return arenas_used_; }

  /// Patches a process that has not started, and has the same modules. False if it has written
  /// nothing, because an arena is out of reach or the code may not be the file's.
  Result<bool> write(const Process& process, const Addresses& addresses, bool allow_pause) const;

 private:
  /// Trampolines that lie side by side.
  struct Block {
    std::uint64_t offset;  ///< In the arena.
    std::vector<std::uint8_t> bytes;
    std::vector<Link> links;
  };
  /// Patches in neighbouring pages, which are written together with the file's bytes between them.
  struct Run {
    Range<RemoteAddress> range;
    std::vector<Patch> patches;
  };
  /// What one module needs.
  struct Part {
    std::size_t module;
    std::size_t arena;
    References referenced;
    std::vector<Block> blocks;
    std::vector<Patch> early_relays;
    std::vector<Run> runs;
  };

  static std::optional<std::vector<Run>> into_runs(std::vector<Patch> patches,
                                                   const Addresses::Module& module);
  bool suits(const Process& process, const Addresses& addresses) const;
  Shift shift_of(const Part& part, const Addresses& addresses) const;

  Addresses origin_;  ///< Of the process that it was made for.
  std::vector<Part> parts_;
  std::vector<std::uint64_t> arenas_used_;
  std::size_t patches_ = 0;
};

}  // namespace utracefs::probes
