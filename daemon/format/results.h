#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

/// What the commands find out. Every string holds a target's own bytes, so each format escapes it.
/// Times are in nanoseconds.
namespace utracefs::cli {

struct FunctionName {
  std::string module;
  std::string symbol;
  std::string name;  ///< Demangled.
};

struct ListedFunction {
  FunctionName function;
  std::uint64_t offset = 0;  ///< In its file.
  std::string state;         ///< "ok", "entry-only" or "refused".
  std::string reason;
};

struct FunctionProfile {
  FunctionName function;
  std::uint64_t calls = 0;
  std::uint64_t total = 0;
  std::uint64_t self = 0;
  std::uint64_t median = 0;
  std::uint64_t p99 = 0;
  std::uint64_t longest = 0;
  bool dropped = false;
  std::uint64_t cpu = 0;  ///< In its own instructions, by samples.

  /// The parts of `total` for which its thread did not run. Only the kernel can tell.
  struct OffCpu {
    std::uint64_t runnable = 0;
    std::uint64_t blocked = 0;
  };
  std::optional<OffCpu> off_cpu = {};

  std::uint64_t running() const {
    return total - std::min(total, off_cpu ? off_cpu->runnable + off_cpu->blocked : 0);
  }
};

/// A function that was chosen, and was not traced, or not to the end.
struct UntracedFunction {
  FunctionName function;
  std::uint64_t calls = 0;  ///< Until it was dropped.
  std::string reason;
};

struct UntracedFunctions {
  std::vector<UntracedFunction> dropped;  ///< By the overhead budget.
  std::vector<UntracedFunction> skipped;  ///< Since they cannot be probed.
};

using Counters = std::map<std::string, std::uint64_t, std::less<>>;

struct Profile {
  std::vector<FunctionProfile> functions;  ///< The one that takes the most time first.
  UntracedFunctions untraced;
  Counters counters;
  /// Of all threads that were sampled, and how much of that the samples found in user code. They
  /// are 0 if there were too few samples.
  std::uint64_t cpu_time = 0;
  std::uint64_t user_time = 0;
  std::vector<FunctionProfile> others = {};  ///< Sampled but not chosen, so they have only `cpu`.
};

/// A string that could not be read is a `monostate`.
using FieldValue = std::variant<std::monostate, std::uint64_t, std::int64_t, double, std::string>;

struct RecordField {
  std::string name;
  std::vector<FieldValue> values;
  bool is_array = false;
};

struct TraceRecord {
  std::string comm;
  pid_t pid = 0;
  pid_t tid = 0;
  unsigned cpu = 0;
  std::uint64_t time = 0;
  std::string event;
  std::string function;
  std::string caller;  ///< In a return probe.
  std::vector<RecordField> fields;
  std::vector<std::string> stack;  ///< Innermost first.
};

struct HistogramRow {
  std::vector<FieldValue> keys;    ///< A range of numbers is a string, such as "513-1024".
  std::vector<std::string> stack;  ///< Innermost first.
  std::uint64_t count = 0;
};

struct HistogramTable {
  std::string event;
  std::vector<std::string> keys;
  std::vector<HistogramRow> rows;
  std::uint64_t dropped = 0;  ///< Records whose key found the table full.
};

/// One call of a function in one thread.
struct Call {
  enum class State : std::uint8_t {
    kOpen,         ///< It has no duration yet.
    kReturned,     ///< Its entry and its return were both seen.
    kEntryUnseen,  ///< Only its return was seen.
    kUnfinished,   ///< No return was seen, so it lasted at least `duration`.
  };

  const FunctionName* function = nullptr;
  const std::string* comm = nullptr;
  pid_t pid = 0;
  pid_t tid = 0;
  std::uint32_t depth = 0;
  std::uint64_t start = 0;
  std::uint64_t duration = 0;
  State state = State::kOpen;
};

/// Hears of calls. In each thread, every enter() is matched by a leave(), innermost first.
class CallListener {
 public:
  virtual ~CallListener() = default;

  virtual void enter(const Call& /*call*/) {}
  virtual void leave(const Call& call) = 0;
  virtual void lose(std::uint64_t /*records*/) {}
  /// No more calls are waiting for now.
  virtual void pause() {}
};

}  // namespace utracefs::cli
