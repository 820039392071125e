#include "probes/engine/drain/sums_reader.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <vector>

namespace utracefs::probes {

bool SumsReader::may_visit(std::size_t size) {
  visited_ += size;
  return visited_ <= std::min(area_.header().used.load(), area_.size());
}

template <typename Cell, typename Visit>
void SumsReader::walk(std::uint32_t root, Visit visit) {
  std::vector<std::uint32_t> waiting;
  for (std::uint32_t offset = root; offset != 0 && may_visit(sizeof(Cell));) {
    std::atomic_thread_fence(std::memory_order_acquire);  // pairs with ThreadSums::add_node
    const Cell cell = area_.at<Cell>(offset);
    for (const std::uint32_t side : cell.node.sides) {
      if (side != 0) waiting.push_back(side);
    }
    visit(offset, cell);
    if (waiting.empty()) return;
    offset = waiting.back();
    waiting.pop_back();
  }
}

SummedThread::Function SumsReader::read_function(const agent::FunctionCell& cell, Detail detail) {
  using agent::DurationStep;
  SummedThread::Function function{
      static_cast<std::uint16_t>(cell.node.key), ~cell.not_shortest, cell.longest, {}, {}};
  walk<agent::CpuCell>(cell.cpus, [&](std::uint32_t /*offset*/, const agent::CpuCell& cpu) {
    function.cpus.push_back({cpu.node.key < cpus_ ? cpu.node.key : 0, cpu.calls, cpu.time,
                             std::ldexp(static_cast<double>(cpu.squares[1]), 64) +
                                 static_cast<double>(cpu.squares[0])});
  });
  if (detail == Detail::kCalls) return function;
  for (std::uint32_t octave = 0; octave < DurationStep::kOctaves; ++octave) {
    if (cell.octaves[octave] == 0 || !may_visit(sizeof(agent::OctaveCell))) continue;
    const auto& counts = area_.at<agent::OctaveCell>(cell.octaves[octave]).counts;
    for (std::uint64_t step = 0; step < DurationStep::kSteps; ++step) {
      const std::uint64_t calls = counts[step];
      const std::uint64_t least =
          octave == 0 ? step : (DurationStep::kSteps + step) << (octave - 1);
      if (calls != 0) function.steps.push_back({least, calls});
    }
  }
  return function;
}

/// Returns the offset of each.
std::vector<std::uint32_t> SumsReader::read_paths(std::uint32_t root, SummedThread& thread) {
  std::vector<std::uint32_t> offsets;
  std::vector<std::uint32_t> callees;
  const auto read_tree = [&](std::uint32_t tree, std::uint32_t parent) {
    walk<agent::PathCell>(tree, [&](std::uint32_t offset, const agent::PathCell& path) {
      thread.paths.push_back(
          {parent, static_cast<std::uint16_t>(path.node.key), path.calls, path.self});
      offsets.push_back(offset);
      callees.push_back(path.callees);
    });
  };
  read_tree(root, SummedThread::kOutermost);
  for (std::uint32_t path = 0; path < callees.size(); ++path) read_tree(callees[path], path);
  return offsets;
}

void SumsReader::read_open_calls(const agent::ThreadCell& cell,
                                 const std::vector<std::uint32_t>& offsets, SummedThread& thread) {
  thread.last_change = cell.pairing.last_change;
  const std::uint32_t depth = cell.pairing.depth;
  if (depth == 0) return;
  std::unordered_map<std::uint32_t, std::uint32_t> paths;
  for (std::uint32_t path = 0; path < offsets.size(); ++path) paths[offsets[path]] = path;
  for (std::uint32_t index = 0; index < depth && may_visit(sizeof(agent::OpenCall)); ++index) {
    const auto call =
        area_.at<agent::OpenCall>(cell.calls + index * std::uint32_t{sizeof(agent::OpenCall)});
    const auto path = paths.find(std::bit_cast<agent::SumNote>(call.note).path);
    if (path == paths.end()) return;
    thread.open_calls.push_back({path->second, call.slot, call.start, call.in_callees,
                                 area_.header().removed_at[thread.paths[path->second].function]});
    thread.last_change = std::max(thread.last_change, call.start);
  }
}

std::optional<SummedThread> SumsReader::read(std::uint32_t slot, Detail detail) {
  const std::uint32_t offset = area_.header().threads[slot].load(std::memory_order_acquire);
  if (offset == 0) return std::nullopt;
  const auto& cell = area_.at<agent::ThreadCell>(offset);
  SummedThread thread;
  walk<agent::FunctionCell>(cell.functions, [&](std::uint32_t /*offset*/, const auto& function) {
    thread.functions.push_back(read_function(function, detail));
  });
  if (detail == Detail::kCalls) return thread;
  const auto ends = [&](agent::CallEnd end) { return cell.ends[static_cast<int>(end)]; };
  thread.unwound = ends(agent::CallEnd::kUnwound);
  thread.unfinished = ends(agent::CallEnd::kUnfinished);
  thread.unfollowed = ends(agent::CallEnd::kUnfollowed);
  thread.returns_without_entry = cell.returns_without_entry;
  const std::vector<std::uint32_t> offsets = read_paths(cell.paths, thread);
  if (detail == Detail::kOpenCalls) read_open_calls(cell, offsets, thread);
  return thread;
}

}  // namespace utracefs::probes
