#include "fs/control/preparation.h"

namespace utracefs::fs {

Job<Result<void>> prepare(Request& request, probes::Engine& engine,
                          const probes::Location& location) {
  const Latch ready;
  if (engine.prepared(location)) {
    ready.set();
  } else {
    engine.prepare(location, ready.setter());
  }
  return request.wait(ready);
}

}  // namespace utracefs::fs
