#include "fs/control/function_catalog.h"

#include <algorithm>
#include <vector>

namespace utracefs::fs {

Job<> FunctionCatalog::add_loaded() {
  const std::vector<probes::BinaryStatus> binaries = engine_.binaries();
  for (const probes::BinaryStatus& binary : binaries) {
    if (is_known(binary)) continue;
    auto gather = [binary] {
      auto module = std::make_shared<FunctionModule>();
      module->name = binary.module;
      module->is_executable = binary.is_executable;
      module->add(binary.functions());
      return module;
    };
    const std::shared_ptr<FunctionModule> module = co_await jobs_.offload(std::move(gather));
    if (is_known(binary)) continue;
    module->serial = next_serial_++;
    Known& known = known_[binary.id];
    std::erase(modules_, known.module);
    known = {module, binary.start, binary.is_relocated};
    modules_.push_back(module);
  }
}

bool FunctionCatalog::is_known(const probes::BinaryStatus& binary) const {
  const auto known = known_.find(binary.id);
  return known != known_.end() && known->second.start == binary.start &&
         (known->second.is_relocated || !binary.is_relocated);
}

void FunctionCatalog::drop_unloaded() {
  const std::vector<probes::BinaryStatus> binaries = engine_.binaries();
  std::erase_if(known_, [&](const auto& known) {
    if (std::ranges::count(binaries, known.first, &probes::BinaryStatus::id) != 0) return false;
    std::erase(modules_, known.second.module);
    return true;
  });
}

}  // namespace utracefs::fs
