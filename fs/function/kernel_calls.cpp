#include "fs/function/kernel_calls.h"

#include <algorithm>

#include "fs/hist/syscall_names.h"
#include "probes/kernel/addresses.h"

namespace utracefs::fs {
namespace {

/// All from this number on count as one.
constexpr std::uint64_t kNamedSystemCalls = 512;
constexpr std::size_t kFirstSystemCall = 2;

}  // namespace

const KernelCalls& KernelCalls::get() {
  static const KernelCalls kCalls;
  return kCalls;
}

KernelCalls::KernelCalls() {
  const auto add = [this](std::string name) {
    all_.push_back(
        std::make_shared<Function>(Function{probes::kernel::kFirstLabelAddress + all_.size(),
                                            "kernel",
                                            {FunctionName(std::move(name))}}));
  };
  add("[blocked]");
  add("[runnable]");
  for (std::uint64_t number = 0; number <= kNamedSystemCalls; ++number) {
    add(syscall_name(number));
  }
}

const KernelCalls::Call& KernelCalls::system_call(std::uint64_t number) const {
  return all_[kFirstSystemCall + std::min(number, kNamedSystemCalls)];
}

const Function* KernelCalls::find(std::uint64_t address) const {
  const std::uint64_t index = address - probes::kernel::kFirstLabelAddress;
  return index < all_.size() ? all_[index].get() : nullptr;
}

}  // namespace utracefs::fs
