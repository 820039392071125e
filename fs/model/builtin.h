#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fs/model/registry.h"

/// The events of the group `ftrace`: markers and call stacks. call_records.h has the rest.
namespace utracefs::fs {

/// Linux's ids for them.
enum class Builtin : std::uint8_t {
  kFunction = 1,
  kKernelStack = 4,
  kPrint = 5,
  kGraphExit = 10,
  kGraphEntry = 11,
  kUserStack = 12,
  kRawData = 18,
};

/// Deeper frames are left out of a stack's record.
inline constexpr std::size_t kMaxStackFrames = 256;
/// The most text that a marker takes at once. Its record then fills the smallest page.
inline constexpr std::size_t kMaxMarkerSize = 4054;

/// A write to `trace_marker` or `trace_marker_raw`.
struct Marker {
  std::vector<std::uint8_t> bytes;  ///< Its record.
  std::uint64_t time = 0;
  std::uint32_t cpu = 0;
  pid_t pid = 0;
  std::string comm;  ///< Empty if it is not known.
};

void add_builtin_events(Registry& registry);

/// The text is followed by a NUL, and by no newline that it does not have.
std::vector<std::uint8_t> marker_record(pid_t tid, std::string_view text);
/// Appends the text of such a record, ending in a newline.
void print_marker_text(const Record& record, std::string& out);
std::vector<std::uint8_t> raw_marker_record(pid_t tid, std::string_view bytes);
/// A record of `cause`'s stack. `pid` is its process, which a kUserStack record holds.
void make_stack_record(Builtin kind, const Record& cause, pid_t pid,
                       std::vector<std::uint8_t>& bytes);

}  // namespace utracefs::fs
