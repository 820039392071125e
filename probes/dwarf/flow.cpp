#include "probes/dwarf/flow.h"

#include <algorithm>

#include "probes/arch/patch.h"

namespace utracefs::probes::dwarf {

Flow::Flow(const Image& image, const Die& function) {
  decode(image, function);
  entry_ = node_at(function.entry().value_or(ImageAddress{})).value_or(0);
  find_loops();
}

std::optional<std::size_t> Flow::node_at(ImageAddress address) const {
  const auto found = std::ranges::lower_bound(nodes_, address, {}, &Node::address);
  if (found == nodes_.end() || found->address != address) return std::nullopt;
  return found - nodes_.begin();
}

void Flow::decode(const Image& image, const Die& function) {
  std::vector<Range<ImageAddress>> ranges = function.ranges();
  std::ranges::sort(ranges, {}, &Range<ImageAddress>::begin);
  std::vector<Instruction> instructions;
  ImageAddress at;
  for (const Range<ImageAddress>& range : ranges) {
    for (at = std::max(at, range.begin); at < range.end && nodes_.size() < kMaxInstructions;) {
      const auto instruction = decode_instruction(image.code(at));
      if (!instruction) break;
      nodes_.push_back({at});
      instructions.push_back(*instruction);
      at = at + instruction->length;
    }
  }
  const std::size_t anywhere = nodes_.size();
  nodes_.push_back({{~std::uint64_t{0}}});

  std::vector<bool> is_reached(nodes_.size());
  const auto entry = function.entry();
  for (std::size_t i = 0; i < anywhere; ++i) {
    const Instruction& instruction = instructions[i];
    Node& node = nodes_[i];
    const auto link = [&](ImageAddress to) {
      const auto target = node_at(to);
      if (!target) return;
      node.next.push_back(*target);
      is_reached[*target] = true;
    };
    node.is_plain =
        !instruction.has_branch_target && !instruction.is_call() && !instruction.ends_flow();
    // Padding that nothing reaches leads nowhere.
    if (instruction.is_filler() && !is_reached[i] && node.address != entry) {
      is_reached[i] = true;
      continue;
    }
    if (!instruction.ends_flow()) link(node.address + instruction.length);
    if (instruction.has_branch_target && !instruction.is_call()) {
      link(instruction.target(node.address));
    }
    if (instruction.kind == Instruction::Kind::kIndirectJump) node.next.push_back(anywhere);
  }
  for (std::size_t i = 0; i < anywhere; ++i) {
    if (!is_reached[i] && nodes_[i].address != entry) nodes_[anywhere].next.push_back(i);
  }
}

// A search in depth: an edge to a node that is still open goes round a loop.
void Flow::find_loops() {
  enum class State : std::uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(nodes_.size());
  std::vector<std::pair<std::size_t, std::size_t>> path{{entry_, 0}};
  states[entry_] = State::kOpen;
  while (!path.empty()) {
    const auto [from, edge] = path.back();
    if (edge == nodes_[from].next.size()) {
      states[from] = State::kDone;
      path.pop_back();
      continue;
    }
    ++path.back().second;
    const std::size_t to = nodes_[from].next[edge];
    (states[to] == State::kOpen ? nodes_[to].loops_in : nodes_[to].ways_in).push_back(from);
    if (states[to] != State::kNew) continue;
    states[to] = State::kOpen;
    path.emplace_back(to, 0);
  }
}

std::vector<ImageAddress> Flow::first_reached(const std::vector<ImageAddress>& addresses) const {
  std::vector<bool> comes_after(nodes_.size());
  std::vector<std::size_t> pending;
  for (const ImageAddress address : addresses) {
    if (const auto node = node_at(address)) pending.push_back(*node);
  }
  while (!pending.empty()) {
    const std::size_t from = pending.back();
    pending.pop_back();
    for (const std::size_t to : nodes_[from].next) {
      if (comes_after[to] || std::ranges::count(nodes_[to].loops_in, from) != 0) continue;
      comes_after[to] = true;
      pending.push_back(to);
    }
  }
  // Only an exception leads to code that has no way in, and the line has started by then.
  std::vector<ImageAddress> first;
  std::vector<ImageAddress> unreached;
  for (const ImageAddress address : addresses) {
    const auto node = node_at(address);
    if (!node || comes_after[*node]) continue;
    (nodes_[*node].ways_in.empty() && *node != entry_ ? unreached : first).push_back(address);
  }
  return first.empty() ? unreached : first;
}

std::vector<ImageAddress> Flow::loops_to(ImageAddress address) const {
  std::vector<ImageAddress> jumps;
  if (const auto node = node_at(address)) {
    for (const std::size_t from : nodes_[*node].loops_in) jumps.push_back(nodes_[from].address);
  }
  return jumps;
}

std::optional<ImageAddress> Flow::only_way_into(ImageAddress head) const {
  const auto node = node_at(head);
  if (!node || nodes_[*node].ways_in.size() != 1) return std::nullopt;
  const Node& before = nodes_[nodes_[*node].ways_in.front()];
  return before.is_plain ? std::optional(before.address) : std::nullopt;
}

}  // namespace utracefs::probes::dwarf
