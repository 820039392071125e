#include "daemon/format/call_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "daemon/format/text.h"

namespace utracefs::cli {

CallTree::Index CallTree::child(Index parent, std::string_view name) {
  auto& children = nodes_[parent].children;
  if (const auto found = children.find(name); found != children.end()) return found->second;
  children.emplace(name, nodes_.size());
  nodes_.push_back({.name = std::string(name), .parent = parent});
  return nodes_.size() - 1;
}

void CallTree::add(Index node, std::uint64_t calls, std::uint64_t self) {
  nodes_[node].calls += calls;
  nodes_[node].self += self;
}

std::vector<std::uint64_t> CallTree::totals() const {
  std::vector<std::uint64_t> totals(nodes_.size());
  for (Index index = nodes_.size(); index-- > 0;) {
    totals[index] += nodes_[index].self;
    if (index != kRoot) totals[nodes_[index].parent] += totals[index];
  }
  return totals;
}

void CallTreeBuilder::enter(const Call& call) {
  std::vector<Level>& stack = stacks_[call.tid];
  const CallTree::Index parent = stack.empty() ? CallTree::kRoot : stack.back().node;
  stack.push_back({tree_.child(parent, call.function->name), 0});
}

void CallTreeBuilder::leave(const Call& call) {
  std::vector<Level>& stack = stacks_[call.tid];
  const Level level = stack.back();
  stack.pop_back();
  // Without an entry, its callees have been counted elsewhere already.
  const std::uint64_t duration = call.state == Call::State::kEntryUnseen ? 0 : call.duration;
  const std::uint64_t total = std::max(duration, level.in_callees);
  tree_.add(level.node, 1, total - level.in_callees);
  if (stack.empty()) {
    stacks_.erase(call.tid);
  } else {
    stack.back().in_callees += total;
  }
}

std::string folded_stacks(const CallTree& tree) {
  std::string text;
  std::string path;
  // Each node that is still to be visited, with the length of its parent's path.
  std::vector<std::pair<CallTree::Index, std::size_t>> waiting = {{CallTree::kRoot, 0}};
  while (!waiting.empty()) {
    const auto [index, length] = waiting.back();
    waiting.pop_back();
    const CallTree::Node& node = tree.nodes()[index];
    if (index != CallTree::kRoot) {
      path.resize(length);
      path.append(length == 0 ? "" : ";").append(displayable(node.name, ";"));
      if (node.self != 0) text += fmt::format("{} {}\n", path, node.self);
    }
    for (auto child = node.children.rbegin(); child != node.children.rend(); ++child) {
      waiting.emplace_back(child->second, path.size());
    }
  }
  return text;
}

}  // namespace utracefs::cli
