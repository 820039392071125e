#pragma once

#include <cstdint>
#include <vector>

namespace utracefs::fs {

/// Calls and self time for each distinct call path. Totals are derived, so the times always add up.
class CallTree {
 public:
  using PathId = std::uint32_t;
  /// Stands for no call. Its self time is not counted anywhere.
  static constexpr PathId kRoot = 0;
  static constexpr std::size_t kMaxPaths = std::size_t{1} << 20;

  struct Path {
    PathId parent = kRoot;  ///< Always less than its own id.
    std::uint32_t function = 0;
    std::uint64_t calls = 0;
    std::uint64_t self = 0;
  };

  struct FunctionTimes {
    std::uint64_t self = 0;
    std::uint64_t total = 0;  ///< A recursive call is in it only as part of the outermost one.
  };

  explicit CallTree(std::size_t max_paths = kMaxPaths) : max_paths_(max_paths) {}

  /// Counts calls, and returns their path. Returns kRoot if that is new and there is no room for
  /// it.
  PathId call(PathId parent, std::uint32_t function, std::uint64_t calls = 1);
  void spend(PathId path, std::uint64_t time) { paths_[path].self += time; }

  /// By id, starting with kRoot.
  const std::vector<Path>& paths() const { return paths_; }
  /// By id: each path's time with that of its callees.
  std::vector<std::uint64_t> totals() const;
  /// By function. All that were called are less than `functions`.
  std::vector<FunctionTimes> function_times(std::size_t functions) const;

 private:
  PathId& slot_for(PathId parent, std::uint32_t function);
  void grow();

  std::size_t max_paths_;
  std::vector<Path> paths_{1};
  /// An open hash table of the paths, by parent and function. It is at most half full.
  std::vector<PathId> table_ = std::vector<PathId>(64, kRoot);
};

}  // namespace utracefs::fs
