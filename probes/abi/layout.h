#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "probes/abi/guard.h"

/// The memory that the engine shares with one target.
///
/// The engine writes the control region, which the target can only read. Right after it lie the
/// ProbeRecords, which all targets share. The target writes the data region, which the engine
/// distrusts. Zeroed memory is a valid start for each.
namespace utracefs::agent {

inline constexpr std::uint32_t kMaxSites = 1U << 18;
inline constexpr std::uint32_t kMaxBindings = 1U << 18;
inline constexpr std::uint32_t kMaxFiles = 1U << 14;
inline constexpr std::uint32_t kMaxThreads = 4096;
inline constexpr std::uint32_t kChunkSize = 1U << 16;
inline constexpr std::uint32_t kMaxChunks = 8192;
inline constexpr std::uint32_t kMaxChunksPerThread = 256;
inline constexpr std::uint32_t kMaxDataSize = 4000;
inline constexpr std::uint32_t kMaxStackCopy = 60 * 1024;
inline constexpr std::uint32_t kParkingSpaces = 1U << 16;
inline constexpr std::size_t kNameSize = 16;

struct Span {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  bool contains(std::uint64_t address) const { return begin <= address && address < end; }
  bool overlaps(Span other) const { return begin < other.end && other.begin < end; }
};

/// One recorded value; see probes::FetchArg. The Steps of a formula follow its loads. For a counted
/// string they leave an address and a length.
struct FetchOp {
  enum class Source : std::uint8_t {
    kRegister,
    kSaved,
    kImmediate,
    kComm,
    kText,
    kAddress,
    kCaller,
    kCpuTime,
    kFormula,
    kFaults
  };
  enum class Store : std::uint8_t { kValue, kMemory, kString, kStringArray, kCountedString };

  Source source;
  Store store;
  std::uint8_t index;  ///< Of the register or the saved argument.
  std::uint8_t size;
  std::uint8_t count;
  std::uint8_t bit_width;
  std::uint8_t bit_offset;
  std::uint8_t loads;
  std::uint16_t at;      ///< Where the value goes in the hit's data.
  std::uint16_t file;    ///< Whose bias an address is counted from; see Control::biases.
  std::uint32_t extra;   ///< From the ProbeRecord to the offsets of the loads, or to the text.
  std::uint64_t number;  ///< The immediate or address, or the length of the text or formula.
  std::int64_t offset;
};

/// One probe at one site, in every target that admits it. Only its atomics ever change.
///
/// Its FetchOps follow it, and then the numbers of the arguments to save at the entry.
struct ProbeRecord {
  static constexpr std::uint32_t kLive = 0x6576696c;
  static constexpr std::uint8_t kEnabled = 1;
  static constexpr std::uint8_t kOnReturn = 2;
  static constexpr std::uint8_t kStack = 4;
  static constexpr std::uint8_t kComplex = 8;  ///< Some value is more than a plain register.
  static constexpr std::uint8_t kPooled = 16;  ///< Each call needs an instance.
  static constexpr std::uint8_t kSummed = 64;  ///< It has a `sum_tag`.
  static constexpr std::uint8_t kTimed =
      128;  ///< Each call saves only its time, and needs no pool.
  /// Among the numbers of arguments, this plus N stands for Step::Op::kVector's N.
  static constexpr std::uint64_t kSavedVector = std::uint64_t{1} << 32;

  /// In saved(), in place of an argument's number: the time stamp.
  static constexpr std::uint64_t kEntryStamp = 0;

  std::uint32_t magic;  ///< kLive, until the slot is freed.
  std::atomic<std::uint32_t> next;
  std::uint32_t binding;
  std::uint32_t file;
  std::uint64_t address;  ///< In the file.
  std::uint16_t fixed_size;
  std::atomic<std::uint8_t> mode;
  std::uint8_t op_count;
  std::uint32_t saved_count;
  std::uint32_t sum_tag;             ///< A SumTag.
  std::atomic<std::uint32_t> sieve;  ///< The offset of its first SieveStep, or 0.

  const FetchOp* ops() const { return reinterpret_cast<const FetchOp*>(this + 1); }
  const std::uint64_t* saved() const {
    return reinterpret_cast<const std::uint64_t*>(ops() + op_count);
  }
};

/// The offsets of a site's only enabled records, where those need no more than a time stamp from
/// the TSC and registers that hold arguments or results. Both are 0 for any other site.
struct alignas(8) QuickRecords {
  std::uint32_t at_entry;
  std::uint32_t at_return;
};

/// The control region. Offsets of records count from its start.
struct Control {
  std::uint32_t use_tsc;
  Guard guard;

  /// Whether the engine notices a loader that waits without Notes::doorbell. A loader waits until
  /// `loader_done` has reached Loader::serial.
  std::atomic<std::uint32_t> watch_loader;
  std::atomic<std::uint32_t> loader_done;  ///< A futex.
  std::atomic<std::uint32_t> heartbeat;    ///< Moves while the engine works for a waiting loader.
  std::atomic<std::uint32_t> patching;     ///< No module may be unmapped unless this is 0.

  /// Which handler a site's trampoline calls first. It is only a hint which, but kOff is exact.
  enum Handler : std::uint8_t { kOff, kQuick, kFull };
  alignas(1024) std::atomic<Handler> active[kMaxSites];
  std::atomic<QuickRecords> quick[kMaxSites];
  /// For each site, the offset of a word among the records, which has that of its first. Or 0.
  std::atomic<std::uint32_t> lists[kMaxSites];

  /// For each binding: 0 if it is not for this target, else its pool's offset or just this.
  static constexpr std::uint32_t kAdmitted = 1;
  std::atomic<std::uint32_t> admitted[kMaxBindings];
  /// Where each file is loaded, by the number that records know it by.
  std::uint64_t biases[kMaxFiles];
  HeapMap heap;
};

/// What starts each entry of a ring. Entries start at multiples of 8.
struct RecordHeader {
  /// Values of `binding` for entries that are not hits.
  static constexpr std::uint32_t kLink = ~0U;  ///< The ring goes on at the offset in `time`.
  static constexpr std::uint32_t kIdentity = ~1U;
  /// UnwindRegisters and a copy of the stack, for the hit that follows with the same time.
  static constexpr std::uint32_t kStack = ~2U;
  /// `time` hits were lost here. It fills its chunk, so that no later hit can come before a link.
  static constexpr std::uint32_t kGap = ~3U;
  /// The thread has a new tally, whose buckets are at the offset in `time`. It is done with the
  /// last one, as it is at a kIdentity.
  static constexpr std::uint32_t kTally = ~4U;
  /// Its tally has a new Cell, at the offset in `time`.
  static constexpr std::uint32_t kCell = ~5U;

  /// Bits of `cpu`; see probes::Hit.
  static constexpr std::uint16_t kFollowed = 0x8000;
  static constexpr std::uint16_t kTailCall = 0x4000;
  /// Set in a `time` that is in nanoseconds, where others are from the TSC.
  static constexpr std::uint64_t kNanoseconds = std::uint64_t{1} << 63;

  std::uint32_t binding;
  std::uint16_t size;  ///< With this header.
  std::uint16_t cpu;
  std::uint64_t time;
};

constexpr std::uint32_t padded(std::uint32_t size) { return (size + 7) & ~7U; }

/// Whose hits follow. Ids are those of the target's pid namespace.
struct Identity {
  std::int32_t tid;      ///< As in an Owner.
  std::int32_t nested;   ///< A vfork child's id is of a pid namespace below the target's.
  char name[kNameSize];  ///< Empty if the thread could not ask.
};

/// One thread's ring, a list of chunks, and its part in grace periods.
struct ThreadSlot {
  /// Odd inside a handler. It has a cache line to itself, since the drain polls `head`.
  alignas(64) std::atomic<std::uint64_t> sequence;
  std::uint32_t cursor;              ///< The thread's own copy of `head`.
  std::atomic<std::uint32_t> calls;  ///< The newest Call in flight, in the pool area.
  std::uint32_t chunks_taken;
  std::uint32_t gap;  ///< Where its last kGap is.
  char name[kNameSize];

  alignas(64) std::atomic<std::uint32_t> head;  ///< Where the next entry goes, in the chunk area.
  std::atomic<std::uint32_t> first_chunk;       ///< Its number plus 1.
  std::atomic<std::uint32_t> chunks_freed;
  /// A futex, on which a thread waits until the drain has translated the id in its Identity.
  std::atomic<std::uint32_t> untranslated;
};

/// Who has a ThreadSlot: the address of a thread's control block, and its id.
struct Owner {
  static constexpr std::uint64_t kFree = 0;
  static constexpr std::uint64_t kBeingFreed = 1;
  static constexpr int kTidBits = 23;
  /// Set in the id of a process that runs in the target's memory. No real id is this high.
  static constexpr std::int32_t kOtherProcess = 1 << 22;

  static std::uint64_t of(std::uint64_t block, std::int32_t tid) {
    return (block >> 6 << kTidBits) | static_cast<std::uint32_t>(tid);
  }
  static std::int32_t tid(std::uint64_t owner) {
    return static_cast<std::int32_t>(owner & ((1U << kTidBits) - 1));
  }
};

/// What the dynamic loader is doing.
struct Loader {
  std::atomic<std::uint32_t> serial;  ///< Moves when modules have come or gone, or are relocated.
  std::atomic<std::uint32_t> unloads;
  std::atomic<std::uint32_t> unloading;
  std::atomic<std::uint32_t> relocating;
  std::atomic<std::uint32_t> waiting;
};

struct BindingCounters {
  std::atomic<std::uint64_t> missed;
  std::atomic<std::uint64_t> dropped;
};

/// The time of the handlers that a Stopwatch has timed, by either clock.
struct HandlerTimes {
  /// It is odd, so that entries and returns take turns.
  static constexpr std::uint32_t kPeriod = 127;

  std::atomic<std::uint64_t> ticks;
  std::atomic<std::uint64_t> nanoseconds;
};

/// The start of the data region. The areas for sums, calls' stamps, pools and chunks follow.
struct Data {
  static constexpr std::uint64_t kCanary = 0x7366656361727475;

  std::uint64_t canary;
  std::atomic<std::uint64_t> stale_reads;
  std::atomic<std::uint32_t> slots_used;  ///< No slot past these has ever had an owner.
  Loader loader;
  GuardReport guard;
  std::atomic<std::uint32_t> has_parked_calls;
  std::atomic<std::uint32_t> tally_chunks;  ///< How many chunks hold tallies.

  alignas(64) std::atomic<std::uint64_t> missed;
  std::atomic<std::uint64_t> dropped;
  std::atomic<std::uint64_t> dropped_without_slot;
  std::atomic<std::uint32_t> last_drop_cpu;
  HandlerTimes handler_times;

  alignas(64) std::atomic<std::uint64_t> chunks_in_use[kMaxChunks / 64];
  std::atomic<std::uint64_t> owners[kMaxThreads];
  ThreadSlot slots[kMaxThreads];
  BindingCounters counters[kMaxBindings];
  std::atomic<std::uint32_t> parked_calls[kParkingSpaces];  ///< See ParkedCalls.
};

/// The sizes of the regions, which shrink for a target that has little address space.
struct Geometry {
  static constexpr std::uint32_t kMaxShrink = 7;

  std::uint32_t shrink = 0;

  static constexpr std::size_t round_up(std::size_t size) {
    return (size + kChunkSize - 1) / kChunkSize * kChunkSize;
  }
  std::size_t records_offset() const { return round_up(sizeof(Control)); }
  /// With the records.
  std::size_t control_size() const { return records_offset() + (std::size_t{64} << 20 >> shrink); }
  static constexpr std::size_t sums_offset() { return round_up(sizeof(Data)); }
  std::uint32_t sums_size() const { return 256U << 20 >> shrink; }
  /// A cell that starts at the end of the sums has room before this.
  std::size_t stamps_offset() const { return sums_offset() + sums_size() + kChunkSize; }
  std::uint32_t stamps_size() const { return 8U << 20 >> shrink; }
  std::size_t pools_offset() const { return stamps_offset() + stamps_size(); }
  std::uint32_t pools_size() const { return 64U << 20 >> shrink; }
  std::size_t chunks_offset() const { return pools_offset() + pools_size(); }
  std::uint32_t chunks() const { return kMaxChunks >> shrink; }
  std::uint32_t chunks_size() const { return chunks() * kChunkSize; }
  std::size_t data_size() const { return chunks_offset() + chunks_size(); }
};

}  // namespace utracefs::agent
