#include "fs/calls/call_tree.h"

namespace utracefs::fs {

CallTree::PathId CallTree::call(PathId parent, std::uint32_t function, std::uint64_t calls) {
  PathId& slot = slot_for(parent, function);
  PathId path = slot;
  if (path == kRoot) {
    if (paths_.size() > max_paths_) return kRoot;
    path = slot = static_cast<PathId>(paths_.size());
    paths_.push_back({parent, function});
    if (paths_.size() * 2 > table_.size()) grow();
  }
  paths_[path].calls += calls;
  return path;
}

CallTree::PathId& CallTree::slot_for(PathId parent, std::uint32_t function) {
  const std::uint64_t key = std::uint64_t{parent} << 32 | function;
  for (std::size_t at = key * 0x9e3779b97f4a7c15 >> 40;; ++at) {
    PathId& slot = table_[at & (table_.size() - 1)];
    if (slot == kRoot || (paths_[slot].parent == parent && paths_[slot].function == function)) {
      return slot;
    }
  }
}

void CallTree::grow() {
  table_.assign(table_.size() * 2, kRoot);
  for (PathId path = 1; path < paths_.size(); ++path) {
    slot_for(paths_[path].parent, paths_[path].function) = path;
  }
}

std::vector<std::uint64_t> CallTree::totals() const {
  std::vector<std::uint64_t> totals(paths_.size());
  for (std::size_t path = paths_.size() - 1; path != kRoot; --path) {
    totals[path] += paths_[path].self;
    totals[paths_[path].parent] += totals[path];
  }
  return totals;
}

std::vector<CallTree::FunctionTimes> CallTree::function_times(std::size_t functions) const {
  std::vector<PathId> first_child(paths_.size(), kRoot);
  std::vector<PathId> next_sibling(paths_.size(), kRoot);
  for (PathId path = 1; path < paths_.size(); ++path) {
    next_sibling[path] = first_child[paths_[path].parent];
    first_child[paths_[path].parent] = path;
  }

  const std::vector<std::uint64_t> total = totals();
  std::vector<FunctionTimes> times(functions);
  std::vector<std::uint32_t> open(functions);
  for (PathId path = first_child[kRoot]; path != kRoot;) {
    const std::uint32_t function = paths_[path].function;
    times[function].self += paths_[path].self;
    if (open[function]++ == 0) times[function].total += total[path];
    PathId next = first_child[path];
    for (; next == kRoot && path != kRoot; path = paths_[path].parent) {
      --open[paths_[path].function];
      next = next_sibling[path];
    }
    path = next;
  }
  return times;
}

}  // namespace utracefs::fs
