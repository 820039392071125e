#pragma once

#include <atomic>
#include <cstdint>

/// How the engine tells an agent which memory is the *heap*: private, anonymous and writable.
///
/// No file lies behind such memory, so only the process's own system calls can take it away. The
/// agent numbers each of those calls as a *loss*.
namespace utracefs::agent {

/// Why handlers ask the kernel for what is on the heap, and do not load it themselves.
enum class HeapObstacle : std::uint8_t {
  kNone,
  kNoRseq,
  kFilter,
  kGeneratedCode,
  kProtectionKeys,
  kUserfaultfd,
  kIoUring,
  kUnwatchedCall,
  kNoPause,  ///< The engine cannot make sure that calls from before its hooks are over.
};
/// As `utracefs/stats` has them.
inline constexpr const char* kHeapObstacleNames[] = {
    "direct",      "no_rseq",  "seccomp",        "generated_code", "protection_keys",
    "userfaultfd", "io_uring", "unwatched_call", "no_pause"};

/// The engine's side.
struct HeapMap {
  static constexpr std::uint32_t kMaxRanges = 2048;

  struct Range {
    std::atomic<std::uint64_t> begin;
    std::atomic<std::uint64_t> end;
  };

  /// Odd while the rest is being written.
  std::atomic<std::uint32_t> edition;
  std::atomic<std::uint32_t> count;
  /// The ranges were read after this loss and all earlier ones.
  std::atomic<std::uint64_t> last_loss;
  Range ranges[kMaxRanges];  ///< In order.
};

/// The agent's side.
struct HeapReport {
  std::atomic<std::uint32_t> requests;  ///< Moves when the map is out of date.
  std::atomic<HeapObstacle> obstacle;
  std::atomic<std::uint64_t> last_finished_loss;  ///< All earlier ones have finished too.
};

}  // namespace utracefs::agent
