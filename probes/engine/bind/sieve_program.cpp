#include "probes/engine/bind/sieve_program.h"

#include <algorithm>
#include <bit>
#include <span>

namespace utracefs::probes {
namespace {

using agent::SieveStep;

static_assert(Sieve::kMaxKeys == SieveStep::kMaxKeys && Sieve::kMaxSums == SieveStep::kMaxSums &&
              Sieve::kMaxParts == SieveStep::kMarkBits);

/// Lays the steps out in the order of the Sieve, so that every jump goes forwards.
class SieveCompiler {
 public:
  explicit SieveCompiler(const SieveSetting& setting) : setting_(setting) {}

  std::vector<SieveStep> compile(const Sieve& sieve) {
    for (const Sieve::Condition& condition : sieve.wanted) {
      if (condition.empty()) return {};
      add_tests(condition, kToRecord, steps_.size() + condition.size());
    }
    if (sieve.parts.size() > Sieve::kMaxParts) return {};
    const std::uint64_t tag = setting_.serial << SieveStep::kMarkBits;
    for (std::size_t part = 0; part < sieve.parts.size(); ++part) {
      add_part(sieve.parts[part]);
      const std::uint64_t mark = std::uint64_t{1} << part;
      const bool is_last = part + 1 == sieve.parts.size();
      add(is_last ? SieveStep::Op::kCount : SieveStep::Op::kMark).operand =
          is_last ? tag | mark : mark;
    }
    add(SieveStep::Op::kCount).operand = tag;
    add(SieveStep::Op::kRecord);
    if (!is_sound_ || steps_.size() > kMaxSieveSteps || keys_ > Sieve::kMaxKeys ||
        sums_ > Sieve::kMaxSums) {
      return {};
    }
    for (const auto [step, outcome, to] : jumps_) {
      steps_[step].skip[outcome] =
          static_cast<std::uint16_t>((std::min(to, steps_.size() - 1) - step) * sizeof(SieveStep));
    }
    return std::move(steps_);
  }

 private:
  static constexpr std::size_t kToRecord = SIZE_MAX;

  struct Jump {
    std::size_t step;
    std::size_t outcome;
    std::size_t to;
  };

  SieveStep& add(SieveStep::Op op) {
    SieveStep& step = steps_.emplace_back();
    step.op = op;
    return step;
  }

  void add_part(const Sieve::Part& part) {
    const std::size_t body = steps_.size() + part.condition.size();
    add_tests(part.condition, body, body + part.keys.size() + part.sums.size() + 1);
    for (const Sieve::Key& key : part.keys) {
      using enum Sieve::Key::Scale;
      const SieveStep::Op op = key.scale == kPlain  ? SieveStep::Op::kKey
                               : key.scale == kLog2 ? SieveStep::Op::kLog2
                                                    : SieveStep::Op::kBuckets;
      add_reading(op, key.value).operand = key.width;
      is_sound_ = is_sound_ && key.width != 0;
    }
    for (const Sieve::Value value : part.sums) add_reading(SieveStep::Op::kSum, value);
    keys_ += part.keys.size();
    sums_ += part.sums.size();
  }

  void add_tests(const Sieve::Condition& tests, std::size_t if_met, std::size_t if_not) {
    const std::size_t first = steps_.size();
    for (std::size_t index = 0; index < tests.size(); ++index) {
      if (!add_test(tests[index])) continue;
      for (const std::size_t outcome : {0, 1}) {
        const std::size_t next = tests[index].next.at(outcome);
        is_sound_ = is_sound_ && next > index;
        const std::size_t past = next == tests.size() ? if_met : if_not;
        jumps_.push_back({first + index, outcome, next < tests.size() ? first + next : past});
      }
    }
  }

  /// Returns whether the step is a test.
  bool add_test(const Sieve::Test& test) {
    if (test.kind == Sieve::Test::Kind::kUnknown) {
      add(SieveStep::Op::kRecord);
      return false;
    }
    SieveStep& step = add_reading(SieveStep::Op::kTest, test.value);
    if (test.kind == Sieve::Test::Kind::kInRange) {
      step.bias += test.low;
      step.operand = test.span;
      return true;
    }
    if (step.source == SieveStep::Source::kDuration) {
      step.op = SieveStep::Op::kRecord;
      return false;
    }
    // The bits above a signed value are copies of its sign. What is left must be at least 1.
    step.mask = (test.low & step.mask) | ((test.low & ~step.mask) != 0 ? step.sign : 0);
    step.sign = 0;
    step.bias = 1;
    step.operand = ~std::uint64_t{1};
    return true;
  }

  SieveStep& add_reading(SieveStep::Op op, Sieve::Value value) {
    SieveStep& step = add(op);
    is_sound_ = is_sound_ && std::has_single_bit(value.size) && value.size <= sizeof step.mask &&
                locate(value, step);
    if (!is_sound_) return step;
    if (step.source == SieveStep::Source::kDuration) {
      step.mask = setting_.tick_rate;
      return step;
    }
    step.mask = ~std::uint64_t{0} >> (64 - 8 * value.size);
    step.bias = step.sign = value.is_signed ? step.mask / 2 + 1 : 0;
    return step;
  }

  bool locate(Sieve::Value value, SieveStep& step) const {
    const agent::ProbeRecord& record = setting_.record;
    step.source = value.is_cpu ? SieveStep::Source::kCpu : SieveStep::Source::kData;
    step.at = value.at;
    if (value.is_cpu) return true;
    const std::span ops(record.ops(), record.op_count);
    const auto op = std::ranges::find(ops, value.at, &agent::FetchOp::at);
    if (op == ops.end() || value.size > op->size || value.at + value.size > record.fixed_size) {
      return false;
    }
    if (std::ranges::count(setting_.layout.durations, value.at) != 0) {
      step.source = SieveStep::Source::kDuration;
      return value.size == sizeof step.mask;
    }
    if ((record.mode & agent::ProbeRecord::kComplex) == 0) {
      step.source = SieveStep::Source::kRegister;
      step.at = op->index;
    }
    return true;
  }

  const SieveSetting& setting_;
  std::vector<SieveStep> steps_;
  std::vector<Jump> jumps_;
  std::size_t keys_ = 0;
  std::size_t sums_ = 0;
  bool is_sound_ = true;
};

}  // namespace

std::vector<SieveStep> compile_sieve(const Sieve& sieve, const SieveSetting& setting) {
  return SieveCompiler(setting).compile(sieve);
}

}  // namespace utracefs::probes
