#include "probes/code/analysis.h"

namespace utracefs::probes {
namespace {

/// The ranges that unwind entries and symbols say are code, by start. An empty one is of unknown
/// size.
std::vector<Range<ImageAddress>> collect_code_claims(Analysis& analysis) {
  std::vector<Range<ImageAddress>> claims;
  for (const CallFrames::Entry& entry : analysis.frames.entries()) {
    claims.push_back(entry.range);
    if (entry.common->signal_frame) {
      analysis.exclude(entry.range, "unwinders recognise the return from a signal by its bytes");
    }
  }
  for (const Symbol& symbol : analysis.image.symbols()) {
    if (!analysis.facts.extent.contains(symbol.address)) continue;
    const Range<ImageAddress> range{symbol.address, symbol.address + symbol.size};
    analysis.facts.entered.insert(symbol.address);
    if (symbol.kind == Symbol::Kind::kData) {
      analysis.exclude(range, "it is data, not code");
    } else if (!symbol.untyped) {
      claims.push_back(range);
    }
  }
  // The loader calls these, and they have no unwind entries.
  for (const std::int64_t tag : {DT_INIT, DT_FINI}) {
    if (const ImageAddress start{analysis.image.file().dynamic(tag)}; start.value != 0) {
      claims.push_back({start, start});
    }
  }
  std::ranges::sort(claims, {}, &Range<ImageAddress>::begin);
  return claims;
}

/// Assembly may mark a function with nothing but a label, and so it may mark data.
void add_labelled_functions(Analysis& analysis) {
  CodeFacts& facts = analysis.facts;
  const auto sections = analysis.image.file().code_ranges();
  std::vector<Function> labelled;
  for (const Symbol& symbol : analysis.image.symbols()) {
    const ImageAddress begin = symbol.address;
    const auto section = std::ranges::upper_bound(sections, begin, {}, &Range<ImageAddress>::end);
    if (!symbol.untyped || section == sections.end() || begin < section->begin ||
        facts.function_at(begin) != nullptr ||
        (!labelled.empty() && labelled.back().range.begin == begin)) {
      continue;
    }
    // So far, nothing but symbols and functions has been entered.
    labelled.push_back({{begin, facts.entered.first_in({begin + 1, section->end})}});
  }
  facts.functions.insert(facts.functions.end(), labelled.begin(), labelled.end());
  std::ranges::inplace_merge(facts.functions, facts.functions.end() - std::ssize(labelled), {},
                             [](const Function& function) { return function.range.begin; });
}

}  // namespace

void find_functions(Analysis& analysis) {
  const std::vector<Range<ImageAddress>> claims = collect_code_claims(analysis);
  auto claim = claims.begin();
  for (const Range<ImageAddress>& section : analysis.image.file().code_ranges()) {
    while (claim != claims.end() && claim->begin < section.begin) ++claim;
    ImageAddress covered;
    while (claim != claims.end() && claim->begin < section.end) {
      const ImageAddress begin = claim->begin;
      for (; claim != claims.end() && claim->begin == begin; ++claim) {
        covered = std::max(covered, claim->end);
      }
      ImageAddress end = claim == claims.end() ? section.end : std::min(claim->begin, section.end);
      if (covered > begin) end = std::min(end, covered);
      analysis.facts.functions.push_back({{begin, end}});
      analysis.mark_reached(begin);
    }
  }
  add_labelled_functions(analysis);
  analysis.frames.for_each_landing_pad([&](ImageAddress pad) { analysis.mark_reached(pad); });
}

void doubt_uncalled_labels(Analysis& analysis) {
  for (const Function& function : analysis.facts.functions) {
    if (!analysis.reached.contains(function.range.begin)) {
      analysis.exclude(function.range, "it has a bare label that nothing calls, so it may be data");
    }
  }
}

}  // namespace utracefs::probes
