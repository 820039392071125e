#pragma once

#include <cstddef>

#include "probes/abi/sums.h"

namespace utracefs::agent {

/// Adds one thread's hits to its cells. The agent makes one for each hit.
///
/// The program may have overwritten the area, so no offset leaves it and no walk is endless.
class ThreadSums : public CallPairing<ThreadSums> {
 public:
  /// The cell of the thread `tid`, which has the slot `index`. Null if its hits cannot be summed.
  [[gnu::always_inline]] static ThreadCell* cell_of(SumsArea area, std::uint32_t index,
                                                    std::int32_t tid, std::uint32_t cpu) {
    const SumsHeader& header = area.header();
    if (header.is_on.load(std::memory_order_acquire) == 0) return nullptr;  // see CallSummer::open
    const std::uint32_t offset = header.threads[index].load(std::memory_order_relaxed);
    auto& cell = area.at<ThreadCell>(offset);
    if (offset != 0 && cell.tid == tid && cell.is_full == 0 &&
        cell.removals == header.removals.load(std::memory_order_relaxed)) [[likely]] {
      return &cell;
    }
    return prepare(area, index, tid, cpu);
  }

  ThreadSums(SumsArea area, ThreadCell& cell, std::uint32_t cpu)
      : area_(area), cell_(cell), cpu_(cpu) {}

  PairingState& state() { return cell_.pairing; }
  OpenCall& call_at(std::uint32_t index) {
    return area_.at<OpenCall>(cell_.calls + index * static_cast<std::uint32_t>(sizeof(OpenCall)));
  }
  bool make_room(std::uint32_t index) { return index < cell_.capacity || grow_calls(index); }

  [[gnu::always_inline]] void add_return(SumTag tag, std::uint64_t slot, std::uint64_t time) {
    if (!leave(tag.function, slot, time)) ++cell_.returns_without_entry;
  }

  /// Each moment of a thread is the self time of its innermost open call.
  [[gnu::always_inline]] void opened(OpenCall& call) {
    std::uint32_t* siblings = &cell_.paths;
    if (const OpenCall* const caller = top()) {
      auto& above = area_.at<PathCell>(std::bit_cast<SumNote>(caller->note).path);
      above.self += call.start - last_change();
      siblings = &above.callees;
    }
    const auto function = static_cast<std::uint32_t>(call.function);
    const std::uint32_t offset = find_or_add<PathCell>(siblings, function);
    auto& path = area_.at<PathCell>(offset);
    if (path.function == 0) [[unlikely]]
      path.function = find_or_add<FunctionCell>(&cell_.functions, function);
    ++path.calls;
    ++on_this_cpu(area_.at<FunctionCell>(path.function)).calls;
    call.note = std::bit_cast<std::uint64_t>(SumNote{offset, path.function});
  }

  [[gnu::always_inline]] void closed(const OpenCall& call, std::uint64_t time, CallEnd end) {
    if (end != CallEnd::kReturned) ++cell_.ends[static_cast<int>(end)];
    if (end == CallEnd::kUnfollowed) return;
    const auto note = std::bit_cast<SumNote>(call.note);
    area_.at<PathCell>(note.path).self += time - last_change();

    auto& function = area_.at<FunctionCell>(note.function);
    const std::uint64_t duration = time - call.start;
    const DurationStep step(duration);
    std::uint32_t& octave = function.octaves[step.octave];
    if (octave == 0) [[unlikely]]
      octave = allocate(sizeof(OctaveCell));
    ++area_.at<OctaveCell>(octave).counts[step.step];
    function.not_shortest = std::max(function.not_shortest, ~duration);
    function.longest = std::max(function.longest, duration);

    __extension__ using Wide = unsigned __int128;
    const std::uint64_t shown =
        area_.header().counts_callees != 0 ? duration : duration - call.in_callees;
    CpuCell& cpu = on_this_cpu(function);
    cpu.time += shown;
    const Wide squares = (Wide{cpu.squares[1]} << 64 | cpu.squares[0]) + Wide{shown} * shown;
    cpu.squares[0] = static_cast<std::uint64_t>(squares);
    cpu.squares[1] = static_cast<std::uint64_t>(squares >> 64);
  }

 private:
  static constexpr std::uint32_t kBlock = 8192;
  static constexpr std::uint32_t kSpare = offsetof(SumsHeader, spare);

  /// Returns 0 if the area would be more than `eighths` full.
  static std::uint32_t take_block(SumsArea area, std::uint32_t size, std::uint32_t eighths) {
    const std::uint64_t limit = (area.size() - sizeof(SumsHeader)) / 8 * eighths;
    std::atomic<std::uint32_t>& used = area.header().used;
    for (std::uint32_t seen = used.load(std::memory_order_relaxed);
         std::uint64_t{seen} + size <= limit;) {
      if (used.compare_exchange_weak(seen, seen + size)) return seen + sizeof(SumsHeader);
    }
    return 0;
  }

  [[gnu::noinline]] static ThreadCell* prepare(SumsArea area, std::uint32_t index, std::int32_t tid,
                                               std::uint32_t cpu) {
    SumsHeader& header = area.header();
    if (header.threads[index].load(std::memory_order_relaxed) == 0) {
      const std::uint32_t block = take_block(area, kBlock, 6);
      if (block == 0) return nullptr;
      area.at<ThreadCell>(block).next_free = block + sizeof(ThreadCell);
      area.at<ThreadCell>(block).room = kBlock - sizeof(ThreadCell);
      header.threads[index].store(block, std::memory_order_release);
    }
    auto& cell = area.at<ThreadCell>(header.threads[index].load(std::memory_order_relaxed));
    ThreadSums sums(area, cell, cpu);
    if (cell.tid != tid || (cell.is_full != 0 && sums.depth() != 0)) {
      sums.finish(sums.last_change());
      sums.forget();
      cell.tid = tid;
    }
    cell.removals = header.removals.load(std::memory_order_acquire);  // see CallSummer::remove
    sums.abandon_removed([&](const OpenCall& call) {
      return header.removed_at[call.function % SumTag::kMaxFunctions];
    });
    return cell.is_full == 0 ? &cell : nullptr;
  }

  /// The last quarter of the area is for threads to finish the hit in which they find it full.
  std::uint32_t take_block(std::uint32_t size) {
    if (const std::uint32_t block = take_block(area_, size, 6)) return block;
    cell_.is_full = 1;
    return take_block(area_, size, 8);
  }

  [[gnu::noinline]] std::uint32_t allocate(std::uint32_t size) {
    if (cell_.room < size) {
      const std::uint32_t block = take_block(kBlock);
      if (block == 0) return kSpare;
      cell_.next_free = block;
      cell_.room = kBlock;
    }
    cell_.room -= size;
    cell_.next_free += size;
    return cell_.next_free - size;
  }

  [[gnu::noinline]] bool grow_calls(std::uint32_t count) {
    const std::uint32_t capacity = std::max(count * 4, 64U);
    const auto size = static_cast<std::uint32_t>(capacity * sizeof(OpenCall));
    const std::uint32_t calls = size < kBlock ? allocate(size) : take_block(size);
    if (calls == 0 || calls == kSpare) return false;
    for (std::uint32_t index = 0; index < count; ++index) {
      area_.at<OpenCall>(calls + index * static_cast<std::uint32_t>(sizeof(OpenCall))) =
          call_at(index);
    }
    std::atomic_signal_fence(std::memory_order_release);
    cell_.calls = calls;
    cell_.capacity = capacity;
    return true;
  }

  template <typename Cell>
  [[gnu::always_inline]] std::uint32_t find_or_add(std::uint32_t* link, std::uint32_t key) {
    // The bit above the key's ends the walk.
    for (std::uint32_t bits = key | SumTag::kMaxFunctions * 2; bits != 0 && *link != 0; bits /= 2) {
      auto& node = area_.at<SumNode>(*link);
      if (node.key == key) [[likely]]
        return *link;
      link = &node.sides[bits % 2];
    }
    return add_node(*link, key, sizeof(Cell));
  }

  [[gnu::noinline]] std::uint32_t add_node(std::uint32_t& link, std::uint32_t key,
                                           std::uint32_t size) {
    const std::uint32_t offset = allocate(size);
    if (offset == kSpare) return offset;
    area_.at<SumNode>(offset).key = key;
    __atomic_store_n(&link, offset, __ATOMIC_RELEASE);  // pairs with the reader's walk
    return offset;
  }

  [[gnu::always_inline]] CpuCell& on_this_cpu(FunctionCell& function) {
    return area_.at<CpuCell>(find_or_add<CpuCell>(&function.cpus, cpu_));
  }

  SumsArea area_;
  ThreadCell& cell_;
  std::uint32_t cpu_;
};

}  // namespace utracefs::agent
