#include "probes/code/system_calls.h"

#include <algorithm>
#include <optional>

#include "probes/arch/patch.h"
#include "probes/elf/call_frames.h"

namespace utracefs::probes {
namespace {

/// Follows the constants in registers through one function, and lists its watched calls.
class ConstantFlow {
 public:
  ConstantFlow(ImageAddress begin, std::span<const std::uint8_t> code)
      : begin_(begin), code_(code) {
    for (std::size_t at = 0; at < code.size();) {
      const auto instruction = decode_instruction(code.subspan(at));
      if (instruction) steps_.push_back({at, *instruction});
      at += instruction ? instruction->length : 1;
    }
  }

  void add_calls(bool starts_function, std::vector<WatchedCall>& calls) {
    if (std::ranges::none_of(steps_, [this](const Step& step) { return is_system_call(step); }))
      return;
    known_.resize(steps_.size());
    if (starts_function) flow_from(0);
    const std::vector<bool> proven = reached();
    // The rest is reached through tables or by exceptions, or else it is data.
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (!known_[i] && !steps_[i].instruction.is_filler()) flow_from(i);
    }
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (!is_system_call(steps_[i]) || (!proven[i] && !known_[i]->number_was_moved())) continue;
      const ImageAddress address = begin_ + steps_[i].offset;
      if (!is_native_system_call(code_.subspan(steps_[i].offset))) {
        calls.push_back({address, std::nullopt, agent::kEveryHazard});
      } else if (const auto hazards = hazards_of_call(*known_[i])) {
        calls.push_back({address, known_[i]->call_number(), *hazards});
      }
    }
  }

 private:
  struct Step {
    std::size_t offset;
    Instruction instruction;
  };

  bool is_system_call(const Step& step) const {
    return step.instruction.kind == Instruction::Kind::kSystemCall &&
           find_system_call_bytes(code_.subspan(step.offset, step.instruction.length)) == 0;
  }

  std::vector<bool> reached() const {
    std::vector<bool> result;
    result.reserve(known_.size());
    for (const auto& known : known_) result.push_back(known.has_value());
    return result;
  }

  /// A register only ever goes from known to unknown, so each step is taken a bounded number of
  /// times.
  void flow_from(std::size_t first) {
    std::vector<std::size_t> pending;
    const auto arrive = [&](std::size_t offset, const KnownRegisters& registers) {
      const auto step = std::ranges::lower_bound(steps_, offset, {}, &Step::offset);
      if (step == steps_.end() || step->offset != offset) return;
      const auto index = static_cast<std::size_t>(step - steps_.begin());
      if (known_[index] && !known_[index]->merge(registers)) return;
      if (!known_[index]) known_[index] = registers;
      pending.push_back(index);
    };
    if (first < steps_.size()) arrive(steps_[first].offset, {});
    while (!pending.empty()) {
      const auto& [offset, instruction] = steps_[pending.back()];
      KnownRegisters registers = *known_[pending.back()];
      pending.pop_back();
      registers.step(code_.subspan(offset));
      if (instruction.has_branch_target && !instruction.is_call()) {
        arrive(instruction.target(offset), registers);
      }
      if (!instruction.ends_flow()) arrive(offset + instruction.length, registers);
    }
  }

  ImageAddress begin_;
  std::span<const std::uint8_t> code_;
  std::vector<Step> steps_;
  std::vector<std::optional<KnownRegisters>> known_;  ///< Before each step, once it is reached.
};

/// Where bytes that look like a system call are in `section`. A write to the thread pointer goes
/// straight to `calls`, since no hook fits it.
std::vector<ImageAddress> find_candidates(const ElfFile& file, Range<ImageAddress> section,
                                          std::vector<WatchedCall>& calls) {
  constexpr std::uint64_t kPiece = 1 << 18;
  std::vector<ImageAddress> found;
  for (ImageAddress at = section.begin; at < section.end; at = at + kPiece) {
    const auto bytes = file.read<std::uint8_t>(
        at, std::min(kPiece + kThreadPointerWriteSize - 1, section.end - at));
    if (bytes.empty()) break;
    if (const std::size_t offset = find_thread_pointer_write(bytes); offset < bytes.size()) {
      calls.push_back({at + offset, std::nullopt, agent::kSharesState});
    }
    for (std::size_t offset = 0; offset < bytes.size(); ++offset) {
      offset += find_system_call_bytes(std::span(bytes).subspan(offset));
      if (offset < bytes.size()) found.push_back(at + offset);
    }
  }
  return found;
}

/// Where unwind entries and symbols say that functions start, in order.
std::vector<ImageAddress> list_function_starts(const Image& image) {
  std::vector<ImageAddress> starts;
  const CallFrames frames(image.file());
  for (const CallFrames::Entry& entry : frames.entries()) starts.push_back(entry.range.begin);
  for (const Symbol& symbol : image.symbols()) {
    if (symbol.kind != Symbol::Kind::kData && !symbol.untyped) starts.push_back(symbol.address);
  }
  std::ranges::sort(starts);
  return starts;
}

}  // namespace

std::vector<WatchedCall> find_watched_calls(const Image& image) {
  // Of a longer function, or of code that nothing divides, only this much is decoded on each side.
  constexpr std::uint64_t kReach = 1 << 15;
  std::vector<WatchedCall> calls;
  std::optional<std::vector<ImageAddress>> starts;
  for (const Range<ImageAddress>& section : image.file().code_ranges()) {
    ImageAddress done = section.begin;
    for (const ImageAddress candidate : find_candidates(image.file(), section, calls)) {
      if (candidate + kSystemCallSize <= done) continue;
      if (!starts) starts = list_function_starts(image);
      const auto next = std::ranges::upper_bound(*starts, candidate);
      const ImageAddress start = next != starts->begin() ? next[-1] : ImageAddress{};
      const ImageAddress begin =
          std::max({start, section.begin, candidate - std::min(candidate.value, kReach)});
      done =
          std::min({next != starts->end() ? *next : section.end, section.end, candidate + kReach});
      const auto code = image.file().read<std::uint8_t>(begin, done - begin);
      ConstantFlow(begin, code).add_calls(begin == start, calls);
    }
  }
  std::ranges::stable_sort(calls, {}, &WatchedCall::address);
  const auto repeats = std::ranges::unique(calls, {}, &WatchedCall::address);
  calls.erase(repeats.begin(), repeats.end());
  return calls;
}

}  // namespace utracefs::probes
