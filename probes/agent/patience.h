#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Decides how long to wait for the engine: for as long as it works, but hardly at all once it is
/// stopped. /proc tells which, where it shows the engine. Elsewhere, and for an engine that is
/// frozen, only the lack of a first sign of life does.
class Patience {
 public:
  enum class Mood : std::uint8_t {
    kHopeful,
    kDoubtful,  ///< An earlier wait has had no answer.
  };

  /// `engine_task` is its pid, or 0 where /proc may not be asked.
  Patience(std::uint32_t engine_task, Mood mood) : engine_task_(engine_task), mood_(mood) {}

  timespec next_nap() const { return {0, nap_ms_ * 1'000'000L}; }
  /// Naps grow, or a thousand new children that look at the engine would leave it no processor.
  void note_nap() {
    silent_ms_ += nap_ms_;
    idle_ms_ += nap_ms_;
    stopped_ms_ += nap_ms_;
    nap_ms_ = std::clamp(nap_ms_ * 3 / 2, kShortNapMs, kLongNapMs);
  }
  void note_sign_of_life();
  bool has_run_out();

 private:
  static constexpr int kShortNapMs = 10;
  static constexpr int kLongNapMs = 200;

  std::uint32_t engine_task_;
  Mood mood_;
  bool heard_ = false;
  int nap_ms_ = 2;
  int silent_ms_ = 0;
  int idle_ms_ = 0;     ///< Of those, since the engine was last seen to run,
  int stopped_ms_ = 0;  ///< and since it was last seen not to be stopped.
};

/// What the waits of all the engine's targets have shown.
Patience::Mood shared_mood();
/// The same, for a program that is about to be sent to the engine, and that cannot tell the others
/// if it gets no answer.
Patience::Mood mood_for_new_program();
void share_outcome(bool answered);

}  // namespace utracefs::agent

#pragma GCC visibility pop
