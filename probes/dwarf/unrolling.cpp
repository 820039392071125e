#include "probes/dwarf/unrolling.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "probes/arch/patch.h"
#include "probes/dwarf/lines.h"

namespace utracefs::probes::dwarf {
namespace {

/// The instructions that come from one place in the source.
class Repeats {
 public:
  void add(const Instruction& instruction, ImageAddress at) {
    if (instruction.is_call()) {
      ++calls_[instruction.has_branch_target ? instruction.target(at) : ImageAddress{}];
    } else if (!instruction.is_filler() && !instruction.has_branch_target) {
      ++others_[instruction.opcode];
    }
  }

  /// How many there are, and how many of them have a twin. Beside a call, the rest only pass its
  /// arguments.
  void count(std::size_t& all, std::size_t& repeated) const {
    const auto add_up = [&](const auto& counts) {
      for (const auto& [key, number] : counts) {
        all += number;
        repeated += number > 1 ? number : 0;
      }
    };
    if (calls_.empty()) add_up(others_);
    add_up(calls_);
  }

 private:
  std::map<ImageAddress, std::size_t> calls_;
  std::map<std::uint8_t, std::size_t> others_;
};

bool is_optimized_by_llvm(const Die& function) {
  return function.unit().text(DW_AT_producer).find("clang") != std::string_view::npos &&
         (function.flag(DW_AT_call_all_calls) || function.flag(DW_AT_GNU_all_call_sites) ||
          function.is_rust());
}

/// Whether most of the code of `owner`, or of its `line` unless that is 0, is there several times.
bool looks_unrolled(const Image& image, const Die& owner, std::uint32_t line) {
  constexpr std::size_t kMostInstructions = 1 << 16;
  const Lines lines(owner.unit());
  std::map<std::tuple<const char*, std::uint32_t, std::uint32_t>, Repeats> places;
  std::size_t seen = 0;
  for (const Range<ImageAddress>& range : owner.ranges()) {
    const std::vector<Row> rows = lines.rows_in(range);
    for (std::size_t i = 0; i < rows.size() && ++seen < kMostInstructions; ++i) {
      const Row& row = rows[i];
      if (row.line == 0 || (line != 0 && row.line != line)) continue;
      const ImageAddress end = i + 1 < rows.size() ? rows[i + 1].address : range.end;
      for (ImageAddress at = row.address; at < end && ++seen < kMostInstructions;) {
        const auto instruction = decode_instruction(image.code(at));
        if (!instruction) break;
        places[{row.file, row.line, row.column}].add(*instruction, at);
        at = at + instruction->length;
      }
    }
    if (seen >= kMostInstructions) break;
  }
  std::size_t all = 0;
  std::size_t repeated = 0;
  for (const auto& [place, repeats] : places) repeats.count(all, repeated);
  return repeated * 2 > all;
}

}  // namespace

void warn_of_unrolling(const Image& image, const Site& site, Sites& found) {
  if (site.scopes.empty() || !is_optimized_by_llvm(site.scopes.front())) return;
  found.may_be_unrolled = true;
  if (looks_unrolled(image, site.owner(), site.line)) {
    found.look_unrolled.push_back(name_address(image, site.address));
  }
}

}  // namespace utracefs::probes::dwarf
