#include "fs/model/trace_clock.h"

#include <algorithm>
#include <array>

#include "fs/text/text_writer.h"

namespace utracefs::fs {
namespace {

struct ClockChoice {
  std::string_view name;
  clockid_t source;
};

constexpr std::array<ClockChoice, 8> kClockChoices = {{
    {"local", CLOCK_MONOTONIC},
    {"global", CLOCK_MONOTONIC},
    {"counter", TraceClock::kCounter},
    {"perf", CLOCK_MONOTONIC},
    {"mono", CLOCK_MONOTONIC},
    {"mono_raw", CLOCK_MONOTONIC_RAW},
    {"boot", CLOCK_BOOTTIME},
    {"tai", CLOCK_TAI},
}};

/// Other clocks drift or step against the monotonic one, so their offset is measured this often.
constexpr std::uint64_t kClockOffsetLife = 10'000'000;

std::uint64_t read_system_clock(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return now.tv_sec * std::uint64_t{1'000'000'000} + now.tv_nsec;
}

/// Takes the closest of a few readings, since any one may be preempted.
std::uint64_t offset_from_monotonic(clockid_t clock) {
  std::uint64_t offset = 0;
  std::uint64_t shortest = UINT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const std::uint64_t before = monotonic_time();
    const std::uint64_t other = read_system_clock(clock);
    const std::uint64_t span = monotonic_time() - before;
    if (span < shortest) offset = other - (before + span / 2);
    shortest = std::min(shortest, span);
  }
  return offset;
}

}  // namespace

std::uint64_t monotonic_time() { return read_system_clock(CLOCK_MONOTONIC); }

std::string seconds_text(std::uint64_t nanoseconds) {
  std::string text;
  TextWriter(text).seconds(nanoseconds);
  return text;
}

Result<void> TraceClock::select(std::string_view name) {
  const auto* choice = std::ranges::find(kClockChoices, name, &ClockChoice::name);
  if (choice == kClockChoices.end()) return Error{};
  choice_ = choice - kClockChoices.begin();
  source_ = choice->source;
  offset_expiry_ = 0;
  return {};
}

std::string_view TraceClock::name() const { return kClockChoices[choice_].name; }

std::string TraceClock::choices() const {
  std::string text;
  for (const ClockChoice& choice : kClockChoices) {
    const bool is_current = choice.name == name();
    text.append(is_current ? "[" : "").append(choice.name).append(is_current ? "] " : " ");
  }
  text.back() = '\n';
  return text;
}

std::uint64_t TraceClock::convert(std::uint64_t time) {
  if (source_ == kCounter) return ++count_;
  if (time >= offset_expiry_) {
    offset_ = offset_from_monotonic(source_);
    offset_expiry_ = time + kClockOffsetLife;
  }
  return time + offset_;
}

}  // namespace utracefs::fs
