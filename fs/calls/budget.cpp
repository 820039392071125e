#include "fs/calls/budget.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace utracefs::fs {
namespace {

/// The cheapest functions stay, however short, while together they take this much of the allowance.
constexpr double kShareForColdFunctions = 0.1;

}  // namespace

std::vector<std::size_t> OverheadBudget::settle(std::span<const FunctionLoad> loads,
                                                double cpu_time) {
  double cost = 0;
  for (const FunctionLoad& load : loads) cost += load.cost;
  // Both are estimates. Were the cost taken to be all of the time, no function at all could stay.
  const double own_time = std::max(cpu_time - cost, cost / 10);
  const double allowance = own_time * share_;
  saved_ = std::min(saved_ + allowance - cost, kMostSaved);
  if (saved_ >= 0) return {};
  // CPU times lag by up to a tick, so with nothing saved the next look could drop anything.
  saved_ = kMostSaved;

  std::vector<std::size_t> order(loads.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](auto a, auto b) { return loads[a].cost > loads[b].cost; });
  for (double room = allowance * kShareForColdFunctions;
       !order.empty() && loads[order.back()].cost <= room; order.pop_back()) {
    room -= loads[order.back()].cost;
  }

  std::ranges::sort(order, {}, [&](std::size_t index) {
    return std::tuple(loads[index].mean_duration, -loads[index].cost);
  });
  std::size_t dropped = 0;
  for (; dropped < order.size() && cost > allowance; ++dropped) cost -= loads[order[dropped]].cost;

  // The last to go may have made room for some that went before it.
  std::vector<std::size_t> chosen;
  while (dropped != 0) {
    const std::size_t index = order[--dropped];
    if (cost + loads[index].cost <= allowance) {
      cost += loads[index].cost;
    } else {
      chosen.push_back(index);
    }
  }
  return chosen;
}

}  // namespace utracefs::fs
