#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace utracefs::agent {

/// A fixed set of objects, kept in one ring per CPU, for any number of threads and processes.
///
/// A push or a pop takes effect in one compare-and-swap of one cell, so a thread that is preempted,
/// signalled or killed in the middle holds up no one. A cell has its lap in the top 48 bits and an
/// object's number, or 0, below. A ring's head and tail are only hints, which may even move back.
/// Zeroed memory with a Shape at its start is a full pool. Whatever the memory holds, no operation
/// leaves it or loops without end.
///
/// To end it: close(), wait for a grace period, retire(), and free it once finished().
class Pool {
 public:
  using Object = std::uint32_t;  ///< From 1; 0 is none.

  static constexpr std::uint32_t kMaxObjects = 4096;
  static constexpr std::uint32_t kMaxRings = 64;

  struct Shape {
    std::uint16_t objects;
    std::uint16_t object_size;  ///< A multiple of 8.
    std::uint16_t rings;        ///< A power of two.
    std::uint16_t cell_bits;    ///< Each ring has room for every object.

    static Shape of(std::uint32_t objects, std::uint32_t object_size, std::uint32_t cpus) {
      Shape shape{static_cast<std::uint16_t>(objects), static_cast<std::uint16_t>(object_size), 1,
                  3};
      while (shape.rings < cpus && shape.rings < kMaxRings) shape.rings *= 2;
      while ((1U << shape.cell_bits) < objects) ++shape.cell_bits;
      return shape;
    }
    bool valid() const { return rings - 1U < kMaxRings && cell_bits >= 3 && cell_bits <= 12; }
    std::size_t ring_size() const { return kLine + (sizeof(Cell) << cell_bits); }
    std::size_t objects_offset() const { return kLine + rings * ring_size(); }
    std::size_t size() const { return objects_offset() + std::size_t{objects} * object_size; }
  };

  Pool(std::uint8_t* memory, Shape shape) : memory_(memory), shape_(shape) {}

  /// Makes a pool of zeroed memory.
  static Pool create(std::uint8_t* memory, Shape shape) {
    const Pool pool(memory, shape);
    pool.header().shape = shape;
    pool.header().references.store(shape.objects + 1U, std::memory_order_relaxed);
    return pool;
  }

  /// Tries this CPU's ring, then objects never used, then each other ring once.
  Object pop(std::uint32_t cpu) const {
    if (const Object object = pop_ring(cpu)) return object;
    std::uint32_t used = header().used.load(std::memory_order_relaxed);
    while (used < shape_.objects) {
      if (header().used.compare_exchange_weak(used, used + 1)) return used + 1;
    }
    for (std::uint32_t i = 1; i < shape_.rings; ++i) {
      if (const Object object = pop_ring(cpu + i)) return object;
    }
    return 0;
  }

  /// The pool may be gone as soon as this returns. False if its memory has been overwritten.
  bool push(std::uint32_t cpu, Object object) const {
    if (is_closed()) {
      header().references.fetch_sub(1, std::memory_order_release);  // pairs with finished
      return true;
    }
    Ring& target = ring(cpu);
    std::uint64_t position = target.tail.load(std::memory_order_relaxed);
    for (std::uint32_t step = 0; step < kMaxSteps; ++step) {
      std::uint64_t seen = lap(position);
      // Releases the object's content to the compare-and-swap in pop_ring.
      if (cell(target, position).compare_exchange_strong(seen, seen | object)) {
        target.tail.store(position + 1, std::memory_order_relaxed);
        return true;
      }
      if (is_behind(seen, position)) break;
      position = past(position, seen);
    }
    return false;
  }

  std::uint8_t* address(Object object) const {
    return memory_ + shape_.objects_offset() + std::size_t{object - 1} * shape_.object_size;
  }

  /// From now on, objects that come back are only counted.
  void close() const { header().closed.store(1); }
  bool is_closed() const { return header().closed.load(std::memory_order_relaxed) != 0; }

  /// Drops the owner's reference and those of the objects that are in. No pop or push that began
  /// before close() may still be running.
  void retire() const {
    std::uint32_t in = 0;
    while (in < shape_.objects && pop(0) != 0) ++in;
    header().references.fetch_sub(in + 1);
  }

  bool finished() const { return header().references.load(std::memory_order_acquire) == 0; }

  /// Makes an unused pool's rings start at `position`, as if that many objects had passed.
  void start_at(std::uint64_t position) const {
    for (std::uint32_t i = 0; i < shape_.rings; ++i) {
      ring(i).head = ring(i).tail = position;
      for (std::uint64_t n = 0; n >> shape_.cell_bits == 0; ++n) {
        cell(ring(i), position + n) = lap(position + n);
      }
    }
  }

 private:
  using Cell = std::atomic<std::uint64_t>;
  static constexpr std::size_t kLine = 64;
  static constexpr int kObjectBits = 16;
  static constexpr std::uint64_t kObjectMask = (1U << kObjectBits) - 1;
  /// Each step past the first lap or two means that another thread got there first.
  static constexpr std::uint32_t kMaxSteps = 1U << 20;

  struct Header {
    Shape shape;
    std::atomic<std::uint32_t> used;
    std::atomic<std::uint32_t> closed;
    std::atomic<std::uint32_t> references;
  };
  struct Ring {
    std::atomic<std::uint64_t> head;
    std::atomic<std::uint64_t> tail;
  };

  Header& header() const { return *reinterpret_cast<Header*>(memory_); }
  Ring& ring(std::uint32_t cpu) const {
    const std::size_t index = cpu & (shape_.rings - 1U);
    return *reinterpret_cast<Ring*>(memory_ + kLine + index * shape_.ring_size());
  }
  Cell& cell(Ring& of, std::uint64_t position) const {
    auto* cells = reinterpret_cast<Cell*>(reinterpret_cast<std::uint8_t*>(&of) + kLine);
    return cells[position & ((1U << shape_.cell_bits) - 1)];
  }
  /// The value of the cell at `position` while it waits for its push.
  std::uint64_t lap(std::uint64_t position) const {
    return position >> shape_.cell_bits << kObjectBits;
  }
  /// No cell is, since hints never run ahead and a ring is never full.
  bool is_behind(std::uint64_t seen, std::uint64_t position) const {
    return static_cast<std::int64_t>(seen - lap(position)) < 0;
  }
  /// The next position worth trying, given that others have left `seen` in this one's cell.
  std::uint64_t past(std::uint64_t position, std::uint64_t seen) const {
    const std::uint64_t laps = (seen - lap(position)) >> kObjectBits;
    return position + 1 + (laps > 1 ? (laps - 1) << shape_.cell_bits : 0);
  }

  Object pop_ring(std::uint32_t cpu) const {
    Ring& source = ring(cpu);
    std::uint64_t position = source.head.load(std::memory_order_relaxed);
    for (std::uint32_t step = 0; step < kMaxSteps; ++step) {
      Cell& slot = cell(source, position);
      std::uint64_t seen = slot.load(std::memory_order_relaxed);
      if (seen == lap(position)) return 0;
      if ((seen & ~kObjectMask) == lap(position) &&
          slot.compare_exchange_strong(seen, lap(position) + kObjectMask + 1)) {
        source.head.store(position + 1, std::memory_order_relaxed);
        const auto object = static_cast<Object>(seen & kObjectMask);
        return object <= shape_.objects ? object : 0;
      }
      if (is_behind(seen, position)) break;
      position = past(position, seen);
    }
    return 0;
  }

  std::uint8_t* memory_;
  Shape shape_;
};

}  // namespace utracefs::agent
