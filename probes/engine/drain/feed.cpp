#include "probes/engine/drain/feed.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace utracefs::probes {
namespace {

using agent::RecordHeader;

bool strings_are_sound(const DataLayout& layout, std::span<const std::uint8_t> data) {
  return std::ranges::all_of(layout.strings, [&](std::uint16_t at) {
    std::uint32_t word = 0;
    std::memcpy(&word, &data[at], sizeof word);
    const std::uint32_t length = word >> 16;
    const std::uint32_t offset = word & 0xffff;
    return offset >= layout.fixed_size && offset + length <= data.size() &&
           (length == 0 || data[offset + length - 1] == 0);
  });
}

/// A time that an agent has written, as a stamp of `clock`.
[[gnu::always_inline]] inline std::uint64_t stamp_of(std::uint64_t time, const StampClock& clock) {
  if (static_cast<std::int64_t>(time) >= 0) [[likely]]
    return time;
  return clock.from_nanoseconds(time & ~RecordHeader::kNanoseconds);
}

/// Replaces the stamps of a call's entry with the time from then until `end`.
void make_durations(const DataLayout& layout, const StampClock& clock, std::uint64_t end,
                    std::uint8_t* data) {
  for (const std::uint16_t at : layout.durations) {
    std::uint64_t start = 0;
    std::memcpy(&start, data + at, sizeof start);
    start = std::min(stamp_of(start, clock), end);
    const std::uint64_t duration = clock.to_nanoseconds(end) - clock.to_nanoseconds(start);
    std::memcpy(data + at, &duration, sizeof duration);
  }
}

/// Copies whole words, which is faster than memcpy at these sizes. Both sides have the room.
void copy_words(std::uint8_t* to, std::span<const std::uint8_t> from) {
  for (std::size_t at = 0; at < from.size(); at += sizeof(std::uint64_t)) {
    std::uint64_t word = 0;
    std::memcpy(&word, from.data() + at, sizeof word);
    asm("" : "+r"(word));  // keeps the compiler from making a memcpy of the loop
    std::memcpy(to + at, &word, sizeof word);
  }
}

}  // namespace

Feed::Feed(std::shared_ptr<const SharedMemory> shared, std::shared_ptr<const HitSources> sources,
           Task process, bool in_own_pid_namespace)
    : shared_(std::move(shared)),
      sources_(std::move(sources)),
      process_(std::move(process)),
      ids_(process_.pid, in_own_pid_namespace),
      cpus_(cpu_count()) {}

std::function<void()> Feed::change_modules(std::vector<MappedModules::Entry> entries) {
  return [self = shared_from_this(), entries = std::move(entries)]() mutable {
    self->modules_.set(std::move(entries));
  };
}

bool Feed::needs_attention() {
  if (corrupt_) return !std::exchange(corruption_reported_, true);
  if (!was_crowded_ && shared_->slots_used() == agent::kMaxThreads &&
      shared_->data().dropped_without_slot != 0) {
    was_crowded_ = true;
    crowd_to_report = true;
    return true;
  }
  const std::uint32_t shortfalls = shared_->data().guard.shortfalls.load(std::memory_order_relaxed);
  if (std::exchange(shortfalls_, shortfalls) != shortfalls) return true;
  const std::uint32_t requests =
      shared_->data().guard.heap.requests.load(std::memory_order_relaxed);
  if (std::exchange(heap_requests_, requests) != requests) return true;
  const std::uint32_t serial = shared_->data().loader.serial.load(std::memory_order_relaxed);
  return std::exchange(loader_serial_, serial) != serial;
}

[[gnu::always_inline]] inline bool Feed::seek_hit(const Pass& pass, Stream& stream) {
  while (!corrupt_) {
    const RingReader::Next next = stream.ring.peek(links_left_);
    if (next != RingReader::Next::kEntry) return next == RingReader::Next::kCorrupt && reject();
    const RecordHeader& header = stream.ring.header();
    if (header.binding < agent::kMaxBindings || header.binding == RecordHeader::kStack) [[likely]] {
      stream.stamp = stamp_of(header.time, pass.clock);
      // No pass takes so long that a hit could be this far ahead of its start.
      constexpr std::uint64_t kFarFuture = std::uint64_t{1} << 44;
      return stream.stamp < pass.now + kFarFuture || reject();
    }
    if (!read_note(pass, stream)) return reject();
    stream.ring.consume();
  }
  return false;
}

void Feed::begin(const Pass& pass, std::vector<Stream*>& ready) {
  if (!std::exchange(introduced_, true)) pass.batch.consumer().on_task(process_);
  if (shared_->data().canary != agent::Data::kCanary) corrupt_ = true;
  if (corrupt_) return;
  links_left_ = shared_->geometry.chunks();
  for (const std::uint32_t used = shared_->slots_used(); streams_.size() < used;) {
    streams_.emplace_back(*this, static_cast<std::uint32_t>(streams_.size())).task = process_;
  }
  const std::size_t others = ready.size();
  for (Stream& stream : streams_) {
    if (stream.ring.begin() && seek_hit(pass, stream)) ready.push_back(&stream);
  }
  unread_streams_ = ready.size() - others;
}

// An entry that is no hit, and has no time.
bool Feed::read_note(const Pass& pass, Stream& stream) {
  const RecordHeader& header = stream.ring.header();
  if (header.binding == RecordHeader::kCell) {
    return stream.tally.add_cell(header.time, sources_->sieves);
  }
  if (header.binding == RecordHeader::kGap) {
    pass.batch.deliver();
    pass.batch.consumer().on_gap(stream.task, header.time);
    has_met_gap_ = true;
    return true;
  }
  if (stream.tally.is_open()) {
    pass.batch.deliver();
    stream.tally.close(stream.task);
  }
  if (header.binding == RecordHeader::kTally) return stream.tally.open(header.time);
  return header.binding == RecordHeader::kIdentity && read_identity(pass, stream);
}

bool Feed::read_identity(const Pass& pass, Stream& stream) {
  agent::Identity identity{};
  if (stream.ring.payload().size() != sizeof identity) return false;
  std::memcpy(&identity, stream.ring.payload().data(), sizeof identity);
  if (identity.tid <= 0) return false;

  Task task = process_;
  const pid_t tid =
      identity.nested != 0 ? ids_.ours_of_child(identity.tid) : ids_.ours(identity.tid);
  if (tid == 0) shared_->data().guard.shortfalls.fetch_or(agent::GuardReport::kIdUntranslated);
  if (tid != 0 && tid != process_.pid) {
    task.tid = tid;
    task.creator = process_.pid;
    if ((identity.tid & agent::Owner::kOtherProcess) != 0) {
      task.pid = tid;
      // A vfork child runs on the ring of the thread that made it.
      const pid_t owner = agent::Owner::tid(shared_->data().owners[stream.index]);
      if (owner != identity.tid) task.creator = ids_.ours(owner);
    }
  }
  task.name.assign(identity.name, strnlen(identity.name, sizeof identity.name - 1));
  if (task.name.empty()) task.name = ids_.name_of(task.tid);
  if (task.name.empty()) task.name = process_.name;
  // For a thread that may not ask the kernel for its name.
  std::strncpy(shared_->data().slots[stream.index].name, task.name.c_str(), agent::kNameSize - 1);

  if (auto& waiting = shared_->data().slots[stream.index].untranslated; waiting.exchange(0) != 0) {
    syscall(SYS_futex, &waiting, FUTEX_WAKE, 1);
  }

  if (stream.had_hits) pass.batch.deliver();  // they point to the task
  stream.task = std::move(task);
  pass.batch.consumer().on_task(stream.task);
  return true;
}

bool Feed::read_stack(const Pass& pass, Stream& stream) {
  const std::span<const std::uint8_t> payload = stream.ring.payload();
  UnwindRegisters registers{};
  if (payload.size() < sizeof registers) return false;
  std::memcpy(&registers, payload.data(), sizeof registers);
  stack_copy_.assign(payload.begin() + sizeof registers, payload.end());

  std::vector<RemoteAddress> frames;
  const auto find_module = [this](RemoteAddress address) {
    const MappedModules::Entry* entry = modules_.find(address);
    return entry != nullptr ? &entry->module : nullptr;
  };
  pass.unwinder.unwind(registers, stack_copy_, find_module, frames);
  frames.resize(std::min(frames.size(), Unwinder::kMaxFrames));
  stream.stack.clear();
  for (const RemoteAddress frame : frames) stream.stack.push_back(modules_.to_global(frame));
  stream.stack_stamp = stream.ring.header().time;
  return true;
}

/// A HitSource in this process. It is a copy, since each load that waits for another slows the
/// drain.
struct Feed::Origin {
  const DataLayout* layout;  ///< Null if the data needs no more than a copy.
  void* cookie;
  std::uint32_t fixed_size;
  std::uint32_t lead;
  std::uint64_t address;
  std::uint64_t global_address;
};

[[gnu::always_inline]] inline bool Feed::take_hit(const Pass& pass, Stream& stream,
                                                  Recent<Origin>& origins) {
  const RecordHeader header = stream.ring.header();
  if (header.binding == RecordHeader::kStack) [[unlikely]]
    return read_stack(pass, stream);
  const Origin* origin = origins.find(header.binding);
  if (origin == nullptr) [[unlikely]] {
    const HitSource* const found = sources_->find(header.binding);
    if (found == nullptr) [[unlikely]]
      return true;  // the probe was removed while its handler ran
    const MappedModules::Entry* const module = modules_.of_file(found->file);
    if (module == nullptr) [[unlikely]]
      return true;  // a call has returned from a library that is gone
    origin = &origins.add(
        header.binding, {found->is_plain ? nullptr : &found->form->layout, found->cookie,
                         found->fixed_size, found->lead, found->address.value + module->module.bias,
                         module->to_global(found->address).value});
  }
  const std::span<const std::uint8_t> payload = stream.ring.payload();
  const std::size_t size = payload.size() - origin->lead;
  if (size < origin->fixed_size || size > kMaxDataBytes) [[unlikely]]
    return false;
  __builtin_prefetch(payload.data() + 1024);

  std::uint8_t* const data = pass.batch.next_data();
  const std::uint32_t cpu = header.cpu % RecordHeader::kTailCall;
  Hit& hit = pass.batch.next_hit();
  hit = {origin->cookie,
         &stream.task,
         &modules_,
         pass.last_time,
         cpu < cpus_ ? cpu : 0U,
         {origin->address},
         {origin->global_address},
         {},
         {data, size},
         {},
         (header.cpu & RecordHeader::kFollowed) != 0,
         (header.cpu & RecordHeader::kTailCall) != 0};
  if (origin->lead != 0) std::memcpy(&hit.return_address.value, payload.data(), sizeof(void*));
  copy_words(data, payload.last(size));
  if (origin->layout != nullptr) {
    if (!strings_are_sound(*origin->layout, hit.data)) return false;
    make_durations(*origin->layout, pass.clock, stream.stamp, data);
  }
  if (!stream.stack.empty()) [[unlikely]] {
    if (stream.stack_stamp == header.time) hit.stack = pass.batch.keep(stream.stack);
    stream.stack.clear();
  }
  pass.batch.add(size);
  return true;
}

bool Feed::take_hits(Pass& pass, Stream& stream, std::uint64_t limit) {
  stream.had_hits = true;
  Recent<Origin> origins;
  do {
    // A handler that was preempted publishes late. Its hit moves to a time when it still ran.
    // No two are equal, or readers could swap those of a thread that has moved to another CPU.
    pass.last_time = std::max(pass.last_time + 1, pass.clock.to_nanoseconds(stream.stamp));
    --pass.hits_left;
    if (!take_hit(pass, stream, origins)) return reject();
    stream.ring.consume();
    if (!seek_hit(pass, stream)) {
      --unread_streams_;
      return false;
    }
  } while (stream.stamp <= limit && pass.hits_left != 0);
  return true;
}

void Feed::report_losses(HitConsumer& consumer) {
  agent::Data& data = shared_->data();
  if (data.guard.drain_is_away != 0) data.guard.drain_is_away = 0;
  // Drops have no times, but they came after the hits that filled a ring. Told any sooner, they
  // would go to whoever was listening before an action that is still waiting.
  const bool are_drops_due = std::exchange(has_met_gap_, false) || unread_streams_ == 0;
  const Losses losses{
      are_drops_due ? data.dropped.load(std::memory_order_acquire) : losses_.dropped,
      data.missed.load(std::memory_order_acquire)};
  if (corrupt_ || std::exchange(losses_, losses) == losses) return;
  const auto take = [](std::atomic<std::uint64_t>& counter) {
    return counter.load(std::memory_order_relaxed) != 0 ? counter.exchange(0) : 0;
  };
  for (std::uint32_t binding = 0, limit = sources_->limit(); binding < limit; ++binding) {
    const std::uint64_t dropped = are_drops_due ? take(data.counters[binding].dropped) : 0;
    const std::uint64_t lost = dropped + take(data.counters[binding].missed);
    const HitSource* source = lost != 0 ? sources_->find(binding) : nullptr;
    if (source == nullptr) continue;
    source->form->misses += lost;
    if (dropped != 0) consumer.on_dropped(source->cookie, data.last_drop_cpu % cpus_, dropped);
  }
}

void Feed::report_counts() {
  if (corrupt_ || tally_chunks_ == 0) return;
  for (Stream& stream : streams_) {
    if (stream.tally.report(stream.task)) stream.had_hits = true;
  }
}

void Feed::tidy(HitConsumer& consumer) {
  if (corrupt_) return;
  report_counts();
  agent::ParkedCalls(shared_->data(), {shared_->pools(), shared_->geometry.pools_size()})
      .give_back_to_closed_pools();
  for (Stream& stream : streams_) {
    const std::uint64_t owner = shared_->data().owners[stream.index].load();
    if (owner == agent::Owner::kFree) continue;
    if (!ids_.is_alive(agent::Owner::tid(owner))) {
      free_slot(stream, owner);
    } else if (std::exchange(stream.had_hits, false) && !stream.ring.begin()) {
      // Another thread may have renamed this one, which no hook sees.
      if (std::string name = ids_.name_of(stream.task.tid);
          !name.empty() && name != stream.task.name) {
        stream.task.name = std::move(name);
        consumer.on_task(stream.task);
      }
    }
  }
}

void Feed::free_slot(Stream& stream, std::uint64_t owner) {
  std::atomic<std::uint64_t>& word = shared_->data().owners[stream.index];
  // A new thread may take the slot over at any moment before this.
  if (!word.compare_exchange_strong(owner, agent::Owner::kBeingFreed)) return;
  if (stream.ring.begin()) {
    word.store(owner);
    return;
  }
  agent::ThreadSlot& slot = shared_->data().slots[stream.index];
  const agent::PoolArea pools(shared_->pools(), shared_->geometry.pools_size());
  const agent::Call* call = pools.call(slot.calls.exchange(0));
  for (std::uint32_t step = 0; call != nullptr && step < agent::PoolArea::kMaxWalk; ++step) {
    const std::uint32_t next = call->next;
    if (!pools.give_back(*call, 0)) break;
    call = pools.call(next);
  }
  if (slot.sequence % 2 != 0) ++slot.sequence;
  stream.tally.close(stream.task);
  stream.ring.reset();
  word.store(agent::Owner::kFree);
}

}  // namespace utracefs::probes
