#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "fs/function/function.h"

namespace utracefs::fs {

/// What a thread does inside the kernel, as functions of a module `kernel` that it seems to call:
/// each system call, and the two ways of being off the CPU. For any thread.
class KernelCalls {
 public:
  using Call = std::shared_ptr<const Function>;

  static const KernelCalls& get();

  const Call& blocked() const { return all_[0]; }
  const Call& runnable() const { return all_[1]; }
  const Call& system_call(std::uint64_t number) const;
  /// Null if the address is none of theirs.
  const Function* find(std::uint64_t address) const;
  /// They have one address each, from probes::kernel::kFirstLabelAddress.
  const std::vector<Call>& all() const { return all_; }

 private:
  KernelCalls();

  std::vector<Call> all_;
};

}  // namespace utracefs::fs
