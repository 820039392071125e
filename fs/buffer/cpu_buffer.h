#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace utracefs::fs {

/// One CPU's records, oldest first, in pages of the layout that `events/header_page` and
/// `events/header_event` describe. Pages are allocated as they are needed.
class CpuBuffer {
 public:
  static constexpr std::size_t kPageHeaderSize = 16;
  static constexpr std::size_t kSmallestPage = 4096;
  static constexpr std::size_t kFewestPages = 2;

  enum class WhenFull : std::uint8_t { kOverwrite, kDrop };

  struct Entry {
    std::uint64_t time;
    std::span<const std::uint8_t> bytes;  ///< Padded with zeros to a multiple of four.
  };

  struct Counters {
    std::uint64_t entries = 0;  ///< In the buffer now.
    std::uint64_t overwritten = 0;
    std::uint64_t dropped = 0;
    std::uint64_t read = 0;
  };

  CpuBuffer(std::size_t page_size, std::size_t page_limit)
      : page_size_(page_size), page_limit_(page_limit) {}
  CpuBuffer(CpuBuffer&&) noexcept = default;
  CpuBuffer& operator=(CpuBuffer&&) noexcept = default;

  std::size_t page_size() const { return page_size_; }
  std::size_t page_limit() const { return page_limit_; }
  std::size_t largest_record() const;
  /// Overwrites the oldest pages if there are too many.
  void set_page_limit(std::size_t limit);

  /// A time before the last record's is taken as the same. Returns false if it was dropped.
  bool append(std::uint64_t time, std::span<const std::uint8_t> record, WhenFull when_full);
  void count_dropped(std::uint64_t count) { counters_.dropped += count; }
  /// Forgets the records and the counts.
  void clear();

  bool empty() const { return counters_.entries == 0; }
  /// The oldest record. It lasts until the next change. Not for an empty buffer.
  Entry front() const;
  /// Consumes what front() gave.
  void pop(const Entry& entry);
  /// How many records were overwritten before front() since this was last called.
  std::uint64_t take_lost() { return std::exchange(lost_, 0); }

  /// Whether the oldest page has no room for more.
  bool has_full_page() const { return pages_.size() > 1; }
  /// Consumes what is left of the oldest page, and appends it to `out` as a whole page.
  void take_page(std::string& out);

  /// A buffer with the same records, for reading only. It costs no copy of them.
  CpuBuffer share();

  const Counters& counters() const { return counters_; }
  std::size_t bytes() const;

 private:
  using Storage = std::shared_ptr<std::vector<std::uint8_t>>;

  struct Page {
    Storage storage;
    std::uint8_t* data = nullptr;
    std::uint64_t time = 0;  ///< What the delta at `begin` counts from.
    std::uint32_t begin = 0;
    std::uint32_t end = 0;
    std::uint32_t entries = 0;
    bool shared = false;  ///< Another buffer may be reading it, so it is never used again.
  };

  std::size_t capacity() const { return page_size_ - kPageHeaderSize; }
  bool start_page(std::uint64_t time, WhenFull when_full);
  void overwrite_oldest_page();
  void release_oldest_page();

  std::size_t page_size_;
  std::size_t page_limit_;
  std::deque<Page> pages_;  ///< None is empty.
  std::vector<Storage> spare_;
  std::uint64_t last_time_ = 0;
  std::uint64_t lost_ = 0;
  bool closed_ = false;  ///< A record was dropped, and so is every later one until there is room.
  Counters counters_;
};

}  // namespace utracefs::fs
