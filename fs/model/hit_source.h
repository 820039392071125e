#pragma once

#include <functional>

#include "probes/symbol_map.h"

namespace utracefs::fs {

/// All that the model needs of whatever delivers its hits.
class HitSource {
 public:
  /// Returns at once. `action` runs on the drain, after the hits made so far and before any later
  /// one. Actions run in order.
  virtual void in_hit_order(std::function<void()> action) = 0;
  /// From any thread.
  virtual const probes::SymbolMap& symbols() const = 0;

 protected:
  ~HitSource() = default;
};

}  // namespace utracefs::fs
