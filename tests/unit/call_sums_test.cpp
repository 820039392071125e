// The sums that a thread keeps in its target, against those that the daemon makes of the same hits.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "fs/function/profile.h"
#include "fs/function/profile_report.h"
#include "probes/abi/thread_sums.h"
#include "probes/engine/drain/sums_reader.h"
#include "tests/unit/sample_model.h"

namespace utracefs::fs {
namespace {

using agent::Landmark;

constexpr std::uint16_t kSummedFunctions = 12;
constexpr std::uint32_t kSummedCpus = 3;
constexpr pid_t kSummedThread = 77;

struct Step {
  enum Kind : std::uint8_t { kEnter, kLeave, kPass, kRemove };

  Kind kind = kEnter;
  agent::CallEntry call;
  std::uint32_t cpu = 0;
  Landmark landmark = Landmark::kNone;
  std::uint64_t buffer = 0;
};

/// Mostly calls that nest, with every way to leave one, and now and then nonsense.
std::vector<Step> random_steps(unsigned seed, std::size_t count) {
  std::mt19937_64 random(seed);
  std::vector<Step> steps(count);
  std::vector<agent::CallEntry> stack;
  std::uint64_t now = 1;
  const std::uint64_t returns = seed % 4 == 0 ? 25 : 45;  // the former go deep
  for (Step& step : steps) {
    const std::uint64_t choice = random() % 100;
    const std::uint64_t top = stack.empty() ? 1 << 20 : stack.back().slot;
    step.call = {random() % kSummedFunctions, top - 16 * (1 + random() % 3)};
    if (choice < returns && !stack.empty()) {
      step = {Step::kLeave, stack.back()};
      stack.pop_back();
    } else if (choice < 93) {
      step.call.is_tail_call = choice > 88;
      step.call.is_followed = choice != 87;
      if (step.call.is_tail_call) step.call.slot = top;
      if (choice == 86) step.call.slot += 4096;  // another stack
      if (step.call.is_followed) stack.push_back(step.call);
    } else if (choice < 97) {
      step.kind = Step::kPass;
      step.landmark = static_cast<Landmark>(1 + random() % (seed % 2 == 0 ? 4 : 5));
      step.buffer = 8 * (1 + random() % 3);
      stack.resize(stack.size() - std::min<std::size_t>(random() % 3, stack.size()));
    } else {
      step.kind = choice == 97 ? Step::kRemove : Step::kLeave;
    }
    step.call.time = now += 1 + random() % (std::uint64_t{1} << random() % 20);
    step.cpu = static_cast<std::uint32_t>(random() % kSummedCpus);
  }
  return steps;
}

/// A profile, and a target's area from which it may take sums.
class Summing {
 public:
  explicit Summing(std::uint32_t area_size = 4U << 20)
      : words_((area_size + 4096) / 8), size_(area_size) {
    area().header().is_on = 1;
    area().header().counts_callees = 1;
    for (std::uint16_t number = 0; number < kSummedFunctions; ++number) {
      functions_.push_back(std::make_shared<Function>(
          Function{number, "m", {FunctionName("f" + std::to_string(number))}}));
      profile_.subscribe(functions_.back(), 0);
    }
  }

  agent::SumsArea area() { return {reinterpret_cast<std::uint8_t*>(words_.data()), size_}; }
  std::vector<std::uint64_t>& words() { return words_; }

  void in_daemon(const Step& step) {
    const probes::Task task{kSummedThread, kSummedThread, 0, {}};
    const probes::Hit hit{nullptr, &task, nullptr, step.call.time, step.cpu, {}, {}, {}, {}, {}};
    const auto row = static_cast<std::uint32_t>(step.call.function);
    Function landmark = *functions_[row];
    landmark.landmark = step.landmark;
    if (step.kind == Step::kEnter) profile_.enter(hit, step.call, row);
    if (step.kind == Step::kLeave) profile_.leave(hit, row, step.call.slot);
    if (step.kind == Step::kPass) profile_.pass(hit, landmark, step.call.slot, step.buffer, row);
    if (step.kind == Step::kRemove) profile_.unsubscribe({row}, step.call.time);
  }

  /// Returns false if the area is full.
  bool in_target(const Step& step) {
    if (step.kind == Step::kRemove) {
      area().header().removed_at[step.call.function] = step.call.time;
      ++area().header().removals;
    }
    agent::ThreadCell* const cell = agent::ThreadSums::cell_of(area(), 0, kSummedThread, step.cpu);
    if (cell == nullptr) return false;
    agent::ThreadSums sums(area(), *cell, step.cpu);
    if (step.kind == Step::kEnter) sums.enter(step.call);
    if (step.kind == Step::kLeave) {
      sums.add_return({static_cast<std::uint16_t>(step.call.function)}, step.call.slot,
                      step.call.time);
    }
    if (step.kind == Step::kPass) sums.pass(step.landmark, step.call, step.buffer, true);
    return true;
  }

  void take_over() {
    auto thread =
        probes::SumsReader(area(), kSummedCpus).read(0, probes::SumsReader::Detail::kOpenCalls);
    if (!thread) return;
    thread->tid = kSummedThread;
    profile_.take_over(*thread, [this](std::uint16_t number) {
      return number < functions_.size() ? functions_[number] : nullptr;
    });
  }

  ProfileSums sums() { return profile_.sums(nullptr, {}); }

  /// All that the files show, in an order that does not depend on when a path was first seen.
  std::string text() {
    const ProfileSums all = sums();
    std::vector<std::string> lines(all.tree.paths().size());
    std::vector<std::size_t> names(lines.size());
    for (std::size_t id = 1; id < lines.size(); ++id) {
      const CallTree::Path& path = all.tree.paths()[id];
      names[id] = std::hash<std::string>()(fmt::format("{} {}", names[path.parent], path.function));
      lines[id] = fmt::format("{} {} {}\n", names[id], path.calls, path.self);
    }
    std::ranges::sort(lines);
    std::string text = profile_function_lines(all, {}) + profile_count_lines(all);
    for (const ProfileSums::Row& row : all.rows) {
      ProfileSums::OnCpu sum;
      for (const ProfileSums::OnCpu& cpu : row.by_cpu) {
        text += fmt::format("{} ", cpu.calls);
        sum = {0, sum.time + cpu.time, sum.squares + cpu.squares};
      }
      text += fmt::format("{} {:.9g}\n", sum.time, sum.squares);
    }
    for (const std::string& line : lines) text += line;
    return text;
  }

 private:
  sample::Bench bench_;
  std::vector<std::uint64_t> words_;
  std::uint32_t size_;
  std::vector<std::shared_ptr<const Function>> functions_;
  Profile profile_{bench_.top().shared_from_this()};
};

TEST(CallSums, EqualTheDaemonsForAnyHits) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Summing daemon(1U << 20);
    Summing target;
    for (const Step& step : random_steps(seed, 2000)) {
      daemon.in_daemon(step);
      ASSERT_TRUE(target.in_target(step));
    }
    target.take_over();
    ASSERT_EQ(target.text(), daemon.text()) << "seed " << seed;
  }
}

TEST(CallSums, TheDaemonGoesOnWithTheOpenCalls) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::vector<Step> steps = random_steps(seed, 1000);
    // A throw or a jump that is under way is not handed over.
    std::erase_if(steps, [](const Step& step) { return step.kind >= Step::kPass; });
    Summing daemon(1U << 20);
    Summing both;
    for (std::size_t index = 0; index < steps.size(); ++index) {
      daemon.in_daemon(steps[index]);
      if (index == 500) both.take_over();
      if (index < 500) {
        both.in_target(steps[index]);
      } else {
        both.in_daemon(steps[index]);
      }
    }
    ASSERT_EQ(both.text(), daemon.text()) << "seed " << seed;
  }
}

TEST(CallSums, CountsStayExactWhenTheAreaRunsOut) {
  Summing daemon(1U << 20);
  Summing both(1U << 20);
  std::size_t recorded = 0;
  for (const Step& step : random_steps(4, 30000)) {
    daemon.in_daemon(step);
    if (both.in_target(step)) continue;
    both.in_daemon(step);
    ++recorded;
  }
  both.take_over();
  EXPECT_GT(recorded, 0);
  const ProfileSums expected = daemon.sums();
  const ProfileSums found = both.sums();
  for (std::size_t row = 0; row < kSummedFunctions; ++row) {
    EXPECT_EQ(found.rows[row].calls, expected.rows[row].calls);
  }
}

TEST(CallSums, AnOverwrittenAreaYieldsNoMorePathsThanItHolds) {
  constexpr std::uint32_t kSize = 1U << 20;
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937_64 random(seed);
    Summing target(kSize);
    for (const Step& step : random_steps(seed, 1000)) {
      target.in_target(step);
      const std::uint64_t used = target.area().header().used + 8;
      const auto somewhere = [&] { return (sizeof(agent::SumsHeader) + random() % used) % kSize; };
      target.words()[somewhere() / 8] = seed % 2 == 0 ? random() : somewhere() << 32 | somewhere();
    }
    target.take_over();
    EXPECT_LE(target.sums().tree.paths().size(), kSize / sizeof(agent::PathCell));
  }
}

}  // namespace
}  // namespace utracefs::fs
