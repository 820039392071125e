#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "daemon/format/results.h"

namespace utracefs::cli {

/// A weight for each call path. Its memory grows with the distinct paths.
class CallTree {
 public:
  enum class Unit : std::uint8_t { kNanoseconds, kHits };
  /// A node comes after its parent.
  using Index = std::size_t;
  static constexpr Index kRoot = 0;

  struct Node {
    std::string name;
    Index parent = kRoot;
    std::uint64_t calls = 0;
    std::uint64_t self = 0;
    std::map<std::string, Index, std::less<>> children = {};
  };

  explicit CallTree(Unit unit) : unit_(unit) {}

  /// Finds the node, or makes it.
  Index child(Index parent, std::string_view name);
  void add(Index node, std::uint64_t calls, std::uint64_t self);

  Unit unit() const { return unit_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  /// Each node's weight with that of its descendants.
  std::vector<std::uint64_t> totals() const;

 private:
  Unit unit_;
  std::vector<Node> nodes_ = {{.name = "all"}};
};

/// Adds the calls that it hears of to a tree.
class CallTreeBuilder final : public CallListener {
 public:
  explicit CallTreeBuilder(CallTree& tree) : tree_(tree) {}

  void enter(const Call& call) override;
  void leave(const Call& call) override;

 private:
  struct Level {
    CallTree::Index node;
    std::uint64_t in_callees;
  };

  CallTree& tree_;
  std::unordered_map<pid_t, std::vector<Level>> stacks_;
};

/// A line "outer;inner WEIGHT" for each path that has a weight of its own.
std::string folded_stacks(const CallTree& tree);

}  // namespace utracefs::cli
