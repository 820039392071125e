#include "probes/engine/process/readers.h"

namespace utracefs::probes {

Readers::Readers(std::shared_ptr<const SharedMemory> shared, std::shared_ptr<const Process> process)
    : shared_(std::move(shared)),
      process_(std::move(process)),
      ids_(process_->pid(), process_->in_own_pid_namespace()) {
  for (std::uint32_t slot = 0, used = shared_->slots_used(); slot < used; ++slot) {
    const std::uint64_t sequence = shared_->data().slots[slot].sequence.load();
    if (sequence % 2 != 0) readers_.push_back({slot, sequence});
  }
}

bool Readers::have_left() {
  const agent::Data& data = shared_->data();
  std::erase_if(readers_, [&](const Reader& reader) {
    return data.slots[reader.slot].sequence.load() != reader.sequence ||
           !ids_.is_alive(agent::Owner::tid(data.owners[reader.slot]));
  });
  return readers_.empty() || !process_->is_running();
}

}  // namespace utracefs::probes
