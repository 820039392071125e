#pragma once

#include <functional>
#include <map>
#include <memory>

#include "probes/probe.h"

namespace utracefs::probes::kernel {

/// One request to enable probes, whose parts end at different times. Belongs to the strand.
struct Enabling {
  std::map<ProbeId, Error> failures;  ///< The first of each.
  int parts_left = 0;
  std::function<void(Enabling&)> done;

  void end_part() {
    if (--parts_left == 0) done(*this);
  }
};

}  // namespace utracefs::probes::kernel
