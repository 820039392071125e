#include "probes/probe.h"

#include <algorithm>

namespace utracefs::probes {

void FetchArg::take_type(ValueType taken) {
  typing = Typing::kTaken;
  type = std::move(taken);
  store = type.kind == ValueType::Kind::kText ? Store::kString
          : type.count != 0                   ? Store::kMemory
                                              : Store::kValue;
  size = type.size;
  count = std::max<std::uint8_t>(type.count, 1);
}

bool has_open_types(std::span<const FetchArg> args) {
  return std::ranges::count(args, FetchArg::Typing::kOpen, &FetchArg::typing) != 0;
}

bool needs_study(const ProbeSpec& spec) {
  const auto* symbol = std::get_if<SymbolLocation>(&spec.location);
  return (symbol != nullptr && symbol->kind != SymbolLocation::Kind::kSymbol) ||
         has_open_types(spec.args) ||
         std::ranges::count(spec.args, FetchArg::Source::kExpression, &FetchArg::source) != 0;
}

}  // namespace utracefs::probes
