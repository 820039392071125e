#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "fs/function/function.h"
#include "probes/async/job.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// The functions of the targets' binaries, as they were at the last refresh. On the strand.
class FunctionCatalog {
 public:
  FunctionCatalog(Jobs& jobs, probes::Engine& engine) : jobs_(jobs), engine_(engine) {}

  /// Oldest first.
  const FunctionModules& modules() const { return modules_; }
  /// Adds the binaries that are new. Their names are demangled on a worker thread.
  Job<> add_loaded();
  /// Drops the binaries that no target has now, since others may be given their addresses.
  void drop_unloaded();

 private:
  struct Known {
    std::shared_ptr<const FunctionModule> module;
    probes::GlobalAddress start;
    bool is_relocated = false;
  };

  bool is_known(const probes::BinaryStatus& binary) const;

  Jobs& jobs_;
  probes::Engine& engine_;
  FunctionModules modules_;
  std::map<std::uint64_t, Known> known_;  ///< By BinaryStatus::id.
  std::uint64_t next_serial_ = 0;
};

}  // namespace utracefs::fs
