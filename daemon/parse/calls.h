#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "daemon/format/results.h"

namespace utracefs::cli {

/// Turns the lines of utracefs/call_pipe into calls that nest, whichever records are missing.
class CallReader {
 public:
  enum class Records : std::uint8_t {
    kAll,
    /// As with tracing_thresh. A call is then held back until its outermost caller has returned.
    kExitsOnly,
  };

  explicit CallReader(Records records = Records::kAll) : records_(records) {}

  /// `listener` must outlive the reader.
  void add_listener(CallListener& listener) { listeners_.push_back(&listener); }

  void read(std::string_view line);
  void pause();
  /// Ends the calls that are still open.
  void finish();

 private:
  /// The most calls of one thread that wait for their callers' returns.
  static constexpr std::size_t kMaxHeld = 100'000;

  struct Thread {
    std::vector<Call> open;  ///< Outermost first.
    std::vector<Call> held;
    std::uint64_t last_time = 0;
  };

  void enter(Thread& thread, const Call& call);
  void leave(Thread& thread, Call call);
  void close_from(Thread& thread, std::uint32_t depth);
  void release_held(Thread& thread);

  Records records_;
  std::vector<CallListener*> listeners_;
  std::map<pid_t, Thread> threads_;
  std::unordered_map<std::string, FunctionName> functions_;
  std::set<std::string, std::less<>> comms_;
};

}  // namespace utracefs::cli
