#pragma once

#include <chrono>
#include <deque>

#include "probes/base/recent.h"
#include "probes/engine/drain/clock.h"
#include "probes/engine/drain/hit_batch.h"
#include "probes/engine/drain/hit_sources.h"
#include "probes/engine/drain/mapped_modules.h"
#include "probes/engine/drain/ring_reader.h"
#include "probes/engine/drain/tally_reader.h"
#include "probes/engine/process/process.h"

namespace utracefs::probes {

/// Turns the content of one target's shared memory into checked Hits.
///
/// It believes nothing that it reads, and once something makes no sense it reads no more. It is
/// for whoever holds the Drain's lock, except where it says otherwise.
class Feed : public std::enable_shared_from_this<Feed> {
 public:
  /// One thread's ring, and what its entries have said so far.
  struct Stream {
    Stream(Feed& owner, std::uint32_t slot)
        : feed(owner),
          ring(*owner.shared_, slot),
          tally(*owner.shared_, slot, owner.tally_chunks_),
          index(slot) {}

    Feed& feed;
    RingReader ring;
    TallyReader tally;
    std::uint32_t index;
    Task task;
    std::uint64_t stamp = 0;  ///< Of the hit that comes next.
    std::vector<GlobalAddress> stack;
    std::uint64_t stack_stamp = 0;
    bool had_hits = false;  ///< Since the last tidy().
  };

  /// What a pass of the drain lends to each feed.
  struct Pass {
    HitBatch& batch;
    Unwinder& unwinder;
    const StampClock& clock;
    std::uint64_t now;  ///< As a stamp.
    std::size_t hits_left;
    std::uint64_t last_time;  ///< Of the latest hit, in nanoseconds.
  };

  Feed(std::shared_ptr<const SharedMemory> shared, std::shared_ptr<const HitSources> sources,
       Task process, bool in_own_pid_namespace);

  /// For the strand. Gives the action that puts the new modules in force, for Drain::mark.
  std::function<void()> change_modules(std::vector<MappedModules::Entry> entries);

  /// Raised once, when a thread first finds no slot. The strand lowers it.
  std::atomic<bool> crowd_to_report = false;

  pid_t pid() const { return process_.pid; }
  const SharedMemory& shared() const { return *shared_; }
  const AddressSpace& space() const { return modules_; }
  /// The thread that has that slot, or 0.
  pid_t tid_in(std::uint32_t slot) const {
    return slot < streams_.size() ? streams_[slot].task.tid : 0;
  }
  bool is_corrupt() const { return corrupt_; }
  /// Whether the loader or the state of the memory has changed since this last said so.
  bool needs_attention();

  /// Adds the streams that have a hit, which is then their next entry.
  void begin(const Pass& pass, std::vector<Stream*>& ready);
  /// Puts the stream's hits up to the stamp `limit` in the batch, and at least one. Returns whether
  /// another follows.
  bool take_hits(Pass& pass, Stream& stream, std::uint64_t limit);
  /// Takes the counts of hits that were missed or dropped.
  void report_losses(HitConsumer& consumer);
  /// Tells sieves what has been counted. The hits that were taken must have been delivered.
  void report_counts();
  /// Frees what exited threads held, and notices new names.
  void tidy(HitConsumer& consumer);

 private:
  bool seek_hit(const Pass& pass, Stream& stream);
  struct Origin;
  bool take_hit(const Pass& pass, Stream& stream, Recent<Origin>& origins);
  bool read_note(const Pass& pass, Stream& stream);
  bool read_identity(const Pass& pass, Stream& stream);
  bool read_stack(const Pass& pass, Stream& stream);
  void free_slot(Stream& stream, std::uint64_t owner);
  bool reject() {
    corrupt_ = true;
    return false;
  }

  std::shared_ptr<const SharedMemory> shared_;
  std::shared_ptr<const HitSources> sources_;
  MappedModules modules_;
  Task process_;
  ThreadIds ids_;
  std::uint32_t cpus_;
  std::deque<Stream> streams_;
  std::vector<std::uint8_t> stack_copy_;
  std::uint32_t links_left_ = 0;
  std::uint32_t tally_chunks_ = 0;
  bool introduced_ = false;
  std::atomic<bool> corrupt_ = false;  ///< The strand may read it.
  bool corruption_reported_ = false;
  bool was_crowded_ = false;
  std::uint32_t loader_serial_ = 0;
  struct Losses {
    std::uint64_t dropped;
    std::uint64_t missed;
    bool operator==(const Losses&) const = default;
  } losses_{};                      ///< Those that have been reported.
  std::size_t unread_streams_ = 0;  ///< In this pass.
  bool has_met_gap_ = false;
  std::uint32_t heap_requests_ = 0;
  std::uint32_t shortfalls_ = 0;
};

}  // namespace utracefs::probes
