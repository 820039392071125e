#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "probes/elf/image.h"
#include "probes/probe.h"

namespace utracefs::probes::kernel {

/// A file of a program that the agent cannot trace, and so gets the kernel's uprobes.
struct Binary {
  /// The room that each has in the SymbolMap.
  static constexpr std::uint64_t kMaxSize = std::uint64_t{1} << 40;

  std::shared_ptr<const Image> image;
  std::string name;  ///< Its resolved base name.
  FileId file;
  std::int64_t changed_at = 0;  ///< Tells this content from the file's others.
  bool is_executable = false;
  bool is_static = false;
  bool is_go = false;
  /// Whether a process with the agent may have it too. Then only its Go code may be probed, since
  /// a breakpoint on one of the agent's jumps would send the process astray.
  bool may_meet_agent = false;
  GlobalAddress base;  ///< See Symbols::add.

  std::string_view module() const { return std::string_view(name).substr(0, name.find(".so")); }
  GlobalAddress global(ImageAddress address) const { return base + address.value % kMaxSize; }
  /// Whether it is the module that `location` names, if that names one.
  bool fits(const SymbolLocation& location) const;
};

/// A process's binaries, with its executable first.
using Program = std::vector<std::shared_ptr<Binary>>;

/// The program that `pid` runs, or with a `path`, is about to. It blocks. Fails with EMEDIUMTYPE
/// if that is one for the agent.
Result<Program> open_program(pid_t pid, const std::string& path);

}  // namespace utracefs::probes::kernel
