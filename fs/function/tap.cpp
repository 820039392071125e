#include "fs/function/tap.h"

#include <bit>

#include "probes/abi/sums.h"
#include "probes/arch/names.h"

namespace utracefs::fs {

// CallRecorder reads the values in this order.
std::vector<probes::ProbeSpec> Tap::probes() {
  using Source = probes::FetchArg::Source;
  const auto value = [](Source source) {
    probes::FetchArg arg;
    arg.source = source;
    arg.reg = probes::kStackPointer;
    arg.number = 1;
    return arg;
  };
  const auto probe = [&](bool on_return, std::vector<probes::FetchArg> args) {
    if (needs.cpu_time) args.push_back(value(Source::kCpuTime));
    const std::uintptr_t bits = kIsTap | (on_return ? kIsReturn : 0);
    probes::ProbeSpec spec{probes::AddressLocation{function->address}, on_return, 0,
                           std::move(args), reinterpret_cast<char*>(this) + bits};
    if (number) {
      using agent::SumTag;
      spec.sum_tag = std::bit_cast<std::uint32_t>(
          SumTag{*number, function->landmark, needs.counts ? SumTag::kCounted : SumTag::kWatched});
    }
    return spec;
  };
  const probes::FetchArg stack_pointer = value(Source::kRegister);
  if (kind == Kind::kCalls) return {probe(true, {stack_pointer}), probe(false, {stack_pointer})};
  if (kind == Kind::kLandmark) return {probe(false, {stack_pointer, value(Source::kArgument)})};
  return {probe(false, {value(Source::kCaller)})};
}

}  // namespace utracefs::fs
