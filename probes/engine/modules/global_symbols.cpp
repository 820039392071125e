#include "probes/engine/modules/global_symbols.h"

#include <algorithm>
#include <unordered_set>

namespace utracefs::probes {
namespace {

/// Where modules go whose own addresses are taken. Programs leave this part of their space empty.
constexpr std::uint64_t kSpareSpace = std::uint64_t{1} << 44;
constexpr std::uint64_t kSpareAlignment = std::uint64_t{1} << 21;

SymbolInfo describe_symbol(const Placement& placement, const Symbol& symbol) {
  const char type = symbol.kind == Symbol::Kind::kData ? 'd' : 't';
  return {{symbol.address.value + placement.bias},
          symbol.size,
          symbol.global ? static_cast<char>(type - 'a' + 'A') : type,
          symbol.name,
          placement.module};
}

}  // namespace

Range<ImageAddress> extent_of(const Image& image) {
  if (image.segments().empty()) return {};
  Range<ImageAddress> extent = image.segments().front().range;
  for (const Segment& segment : image.segments()) {
    extent = {std::min(extent.begin, segment.range.begin), std::max(extent.end, segment.range.end)};
  }
  return extent;
}

GlobalSymbols::GlobalSymbols() { publish({}); }

void GlobalSymbols::publish(std::vector<std::shared_ptr<Placement>> by_age) {
  auto version = std::make_unique<Version>();
  version->by_age = std::move(by_age);
  for (const auto& placement : version->by_age) version->by_address.push_back(placement.get());
  std::ranges::sort(version->by_address, {}, [](const Placement* p) { return p->range.begin; });
  version_.publish(std::move(version));
}

std::shared_ptr<Placement> GlobalSymbols::enter(const std::shared_ptr<Binary>& binary,
                                                std::uint64_t bias, bool executable) {
  const Version& current = *version_.get();
  const Range<ImageAddress> extent = extent_of(*binary->image);
  Range<GlobalAddress> range{{extent.begin.value + bias}, {extent.end.value + bias}};
  bool taken = false;
  std::uint64_t spare = kSpareSpace;
  std::shared_ptr<Placement> former;
  for (const auto& other : current.by_age) {
    if (other->binary == binary) {
      if (other->targets > 0 || other->is_held() || other->range == range) {
        ++other->targets;
        return other;
      }
      former = other;
    }
    taken = taken || other->range.overlaps(range);
    if (other->range.end.value < 2 * kSpareSpace) spare = std::max(spare, other->range.end.value);
  }
  if (taken && former) {
    ++former->targets;
    return former;
  }
  if (taken) {
    const GlobalAddress begin{(spare + kSpareAlignment) / kSpareAlignment * kSpareAlignment +
                              extent.begin.value % kSpareAlignment};
    range = {begin, begin + extent.size()};
  }

  auto placement = std::make_shared<Placement>();
  placement->binary = binary;
  if (!executable) placement->module = binary->library_name();
  placement->bias = range.begin.value - extent.begin.value;
  placement->range = range;
  placement->targets = 1;
  auto by_age = current.by_age;
  by_age.push_back(placement);
  publish(std::move(by_age));
  return placement;
}

void GlobalSymbols::leave(const std::shared_ptr<Placement>& placement) {
  if (--placement->targets > 0) return;
  auto by_age = version_.get()->by_age;
  const auto is_former = [](const auto& other) { return other->targets == 0 && !other->is_held(); };
  if (!placement->used) {
    std::erase(by_age, placement);
  } else if (static_cast<std::size_t>(std::ranges::count_if(by_age, is_former)) > kMaxFormer) {
    by_age.erase(std::ranges::find_if(by_age, is_former));
  } else {
    return;
  }
  publish(std::move(by_age));
}

const Placement* GlobalSymbols::placement_at(GlobalAddress address) const {
  const auto& placements = version_.get()->by_address;
  const auto next = std::ranges::upper_bound(placements, address, {},
                                             [](const Placement* p) { return p->range.begin; });
  return next != placements.begin() && next[-1]->range.contains(address) ? next[-1] : nullptr;
}

std::vector<const Placement*> GlobalSymbols::listed() const {
  const auto& by_age = version_.get()->by_age;
  std::vector<const Placement*> placements;
  std::unordered_set<const Image*> seen;
  for (const auto& placement : by_age) {
    if (placement->targets > 0 && seen.insert(placement->binary->image.get()).second) {
      placements.push_back(placement.get());
    }
  }
  for (auto newest = by_age.rbegin(); newest != by_age.rend(); ++newest) {
    if (seen.insert((*newest)->binary->image.get()).second) placements.push_back(newest->get());
  }
  std::vector<const Placement*> ordered;
  for (const bool executables : {true, false}) {
    std::ranges::copy_if(placements, std::back_inserter(ordered),
                         [&](const Placement* p) { return p->module.empty() == executables; });
  }
  return ordered;
}

std::optional<GlobalAddress> GlobalSymbols::text_start() const {
  const rcu::ReadSection section;
  const std::vector<const Placement*> placements = listed();
  if (placements.empty()) return std::nullopt;
  return placements.front()->range.begin;
}

std::optional<SymbolInfo> GlobalSymbols::find(GlobalAddress address) const {
  const rcu::ReadSection section;
  const Placement* placement = placement_at(address);
  if (placement == nullptr) return std::nullopt;
  const Symbol* symbol = placement->binary->image->symbol_at({address.value - placement->bias});
  if (symbol == nullptr) return std::nullopt;
  return describe_symbol(*placement, *symbol);
}

std::optional<GlobalAddress> GlobalSymbols::address_of(std::string_view name) const {
  if (name == kTextStart) return text_start();
  const rcu::ReadSection section;
  for (const Placement* placement : listed()) {
    if (const auto symbol = placement->binary->image->find(name)) {
      return describe_symbol(*placement, **symbol).address;
    }
  }
  return std::nullopt;
}

void GlobalSymbols::for_each(const std::function<void(const SymbolInfo&)>& visit) const {
  const rcu::ReadSection section;
  const std::vector<const Placement*> placements = listed();
  if (!placements.empty()) visit({placements.front()->range.begin, 0, 'T', kTextStart, {}});
  for (const Placement* placement : placements) {
    for (const Symbol& symbol : placement->binary->image->symbols()) {
      visit(describe_symbol(*placement, symbol));
    }
  }
}

std::vector<ModuleSource> GlobalSymbols::sources() const {
  const rcu::ReadSection section;
  std::vector<ModuleSource> modules;
  for (const Placement* placement : listed()) {
    const bool is_executable = placement->module.empty();
    modules.push_back({is_executable ? placement->binary->name : placement->module, is_executable,
                       placement->binary->source});
  }
  return modules;
}

}  // namespace utracefs::probes
