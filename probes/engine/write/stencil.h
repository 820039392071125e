#pragma once

#include <functional>
#include <optional>

#include "probes/elf/image.h"
#include "probes/engine/write/batch.h"

namespace utracefs::probes {

class CodeEditor;
class Teamwork;

/// Sends a message to an agent that waits to be let in. For any thread.
using TellAgent = std::function<void(const agent::Reply&)>;

/// The first batch of a new program, as finished bytes, for the next processes that run it.
///
/// A build starts thousands of short processes, and each waits for its patches. With a stencil that
/// takes little more than the kernel's copying of the pages. That is quickest in the process
/// itself, so its agent is asked to write the jumps of the module that has most.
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
  /// `tell_agent` may be null.
  Result<bool> write(const Process& process, const Addresses& addresses, bool allow_pause,
                     const TellAgent& tell_agent) const;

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

  /// One call of write().
  struct Use {
    const Process& process;
    const Addresses& addresses;
    CodeEditor& editor;
  };

  static std::optional<std::vector<Run>> into_runs(std::vector<Patch> patches,
                                                   const Addresses::Module& module);
  bool suits(const Process& process, const Addresses& addresses) const;
  Shift shift_of(const Part& part, const Addresses& addresses) const;
  void add_trampolines(const Use& use, Teamwork& work) const;
  void add_jumps(const Use& use, const Part& part, Teamwork& work) const;
  void choose_agents_part();
  /// Nothing if the agent's part cannot be left to it in this process.
  std::optional<agent::OwnCode> own_code(const Use& use) const;
  Result<void> write_with_agent(const Use& use, const agent::OwnCode& code,
                                const TellAgent& tell_agent) const;

  Addresses origin_;  ///< Of the process that it was made for.
  std::vector<Part> parts_;
  std::vector<std::uint64_t> arenas_used_;
  std::size_t patches_ = 0;
  std::optional<std::size_t> agents_part_;
  /// Its longest stretches of patched pages, in the process that it was made for.
  std::vector<Range<RemoteAddress>> agents_pages_;
  std::size_t agents_jumps_ = 0;
};

}  // namespace utracefs::probes
