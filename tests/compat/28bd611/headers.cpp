// Every header that the release installed, by the path that it had.
#include "probes/base/address.h"
#include "probes/base/loop.h"
#include "probes/base/memory_map.h"
#include "probes/base/progress_line.h"
#include "probes/base/rcu.h"
#include "probes/base/remote_memory.h"
#include "probes/base/result.h"
#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/base/unique_fd.h"
#include "probes/client.h"
#include "probes/engine.h"
#include "probes/hit.h"
#include "probes/probe.h"
#include "probes/status.h"
#include "probes/symbol_map.h"
#include "probes/x86_64/registers.h"

int main() {
  using enum utracefs::probes::Register;
  int number = 0;
  for (const auto reg : {kAx,  kDx,  kCx,  kBx,  kSi,  kDi, kBp,    kSp, kR8, kR9,    kR10,
                         kR11, kR12, kR13, kR14, kR15, kIp, kFlags, kCs, kSs, kOrigAx}) {
    if (static_cast<int>(reg) != number++) return 1;
  }
  const utracefs::probes::UnwindRegisters registers{};
  return static_cast<int>(registers.values[utracefs::probes::UnwindRegisters::kCount - 1]);
}
