#pragma once

#include <utility>

#include "probes/code/code_facts.h"
#include "probes/code/hooks.h"
#include "probes/code/planner.h"
#include "probes/elf/unwinder.h"

namespace utracefs::probes::images {

/// Whether `plan` changes only bytes that it may, and displaces only what can be moved.
inline bool is_sound(const CodeMap& code, const PatchPlan& plan) {
  const auto bytes = code.image().code(plan.site);
  if (bytes.size() < std::max<std::uint64_t>(plan.length, plan.patch().end - plan.site) ||
      code.facts().entered.intersects({plan.site + 1, plan.patch().end})) {
    return false;
  }
  if (plan.relay_offset != 0 &&
      (code.image().code(plan.relay().begin).size() < PatchPlan::kJumpSize ||
       code.facts().entered.intersects(plan.relay()) || plan.relay().overlaps(plan.patch()) ||
       plan.relay().overlaps({plan.site, plan.resume()}) ||
       !std::in_range<std::int8_t>(plan.relay_offset - 2))) {
    return false;
  }
  const RemoteAddress from{plan.site.value};
  const auto moved = relocate(bytes.first(plan.length), from, from);
  return moved || moved.error().code == ERANGE;
}

/// Asks `image` all that the engine does, near each function. False if an answer is unsound.
inline bool exercise(const std::shared_ptr<const Image>& image) {
  constexpr std::size_t kMostSymbols = 256;
  for (const Symbol& symbol :
       image->symbols().first(std::min(image->symbols().size(), kMostSymbols))) {
    const auto found = image->find(symbol.name);
    if (found && (*found)->name.find(symbol.name) == std::string_view::npos) return false;
    image->symbol_at(symbol.address);
    image->ifunc_slot(symbol.address);
  }
  static_cast<void>(image->find("names::overloaded"));

  const auto code = CodeMap::analyse(image);
  find_hooks(*code);
  const Unwinder::Module module{image, 0};
  Unwinder unwinder;
  std::vector<RemoteAddress> frames;
  for (const Function& function : code->facts().functions) {
    const ImageAddress entry = function.range.begin;
    static_cast<void>(code->check_return_probe(entry));
    first_plain_site(*code, entry);
    for (ImageAddress site = entry; site < std::min(function.range.end, entry + 8);
         site = site + 1) {
      const Result<PatchPlan> plan = plan_patch(*code, site, {});
      if (plan && !is_sound(*code, *plan)) return false;
    }
    UnwindRegisters registers{};
    registers.values[static_cast<int>(Register::kIp)] = function.range.end.value - 1;
    unwinder.unwind(registers, image->code(entry), [&](RemoteAddress) { return &module; }, frames);
  }
  return true;
}

}  // namespace utracefs::probes::images
