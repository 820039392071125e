#pragma once

#include "probes/dwarf/source.h"

namespace utracefs::probes::images {

/// Whether the steps stay within the agent's stack and registers, and leave one value.
inline bool can_run(const Formula& formula) {
  using Op = Formula::Op;
  int depth = 0;
  for (const auto [op, file, number] : formula.steps()) {
    depth += op < Op::kLoad ? 1 : op == Op::kLoad ? 0 : op == Op::kSelect ? -2 : -1;
    if (depth < 1 || depth > static_cast<int>(agent::kMaxStepStack) ||
        (op == Op::kLoad && number - 1 >= 8) || (op == Op::kVector && number >= 32) ||
        (op == Op::kRegister && number >= UnwindRegisters::kCount)) {
      return false;
    }
  }
  return depth == 1;
}

/// Asks the debug information of `image` all that the engine does. False if a formula is one that
/// the agent could not run safely.
inline bool exercise_source(const std::shared_ptr<const Image>& image) {
  constexpr std::size_t kMost = 8;
  DebugSource source(image);
  bool is_sound = true;
  const auto ask = [&](const SourceQuery& query) {
    std::vector<std::string> expressions = {
        "$arg1", "$retval", "req->user->code", "req->ports[1]", "served", "sum", "i", "n"};
    const auto parameters = source.parameters(query);
    for (std::size_t i = 0; parameters && i < std::min(parameters->fields.size(), kMost); ++i) {
      expressions.push_back(parameters->fields[i].expression);
    }
    const auto found = source.resolve(query, expressions);
    for (std::size_t i = 0; found && i < found->sites.size(); ++i) {
      for (const Result<Value>& value : found->sites[i].values) {
        if (value && !can_run(value->formula)) is_sound = false;
      }
    }
  };

  std::size_t asked = 0;
  for (const Symbol& symbol : image->symbols()) {
    if (symbol.kind != Symbol::Kind::kFunction || symbol.size == 0 || ++asked > kMost) continue;
    ask({.kind = SourceQuery::Kind::kFunction, .name = std::string(symbol.name)});
    ask({.address = symbol.address + symbol.size / 2});
    source.count_copies({symbol.address});
    static_cast<void>(source.declarations({&symbol.address, 1}));
    static_cast<void>(source.line_at(symbol.address + symbol.size / 2));
  }
  ask({.kind = SourceQuery::Kind::kFunction, .name = "mix"});
  static_cast<void>(source.lines_of("total", ""));
  static_cast<void>(source.files());
  for (const std::uint32_t line : {34U, 48U, 54U}) {
    ask({.kind = SourceQuery::Kind::kLine, .scope = "web.c", .line = line});
  }
  for (const Marker& marker : read_markers(*image)) {
    if (++asked > 2 * kMost) break;
    ask({.kind = SourceQuery::Kind::kMarker, .scope = marker.provider, .name = marker.name});
  }
  return is_sound;
}

}  // namespace utracefs::probes::images
