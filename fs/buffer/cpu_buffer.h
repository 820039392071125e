#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fs/buffer/unaligned.h"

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
  /// The same for a record that the caller then writes in place. Null if it was dropped.
  [[gnu::always_inline]] std::uint8_t* reserve(std::uint64_t time, std::size_t size,
                                               WhenFull when_full) {
    const std::size_t length = (size + kEntryWord - 1) / kEntryWord * kEntryWord;
    const std::uint64_t delta = time - last_time_;
    if (delta >> kEntryDeltaBits != 0 || length > kLongestShortRecord ||
        !has_room_for(kEntryWord + length)) [[unlikely]] {
      return reserve_slowly(time, length, when_full);
    }
    Page& page = pages_.back();
    const std::uint64_t header = delta << kEntryTypeBits | length / kEntryWord;
    return end_entry(page, put_entry_word(page.data + page.end, header), length, time);
  }
  void count_dropped(std::uint64_t count) { counters_.dropped += count; }
  /// Forgets the records and the counts.
  void clear();

  bool empty() const { return counters_.entries == 0; }
  /// The oldest record. It lasts until the next change. Not for an empty buffer.
  [[gnu::always_inline]] inline Entry front() const;
  /// Consumes what front() gave.
  [[gnu::always_inline]] inline void pop(const Entry& entry);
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
  // An entry starts with one word: 5 bits of type, then 27 of time since the entry before. Types 1
  // to 28 are the record's length in words. Type 0 has its length in a second word, and a time
  // extension has the higher bits of its delta there.
  static constexpr std::uint32_t kEntryWord = 4;
  static constexpr unsigned kEntryTypeBits = 5;
  static constexpr unsigned kEntryDeltaBits = 27;
  static constexpr std::uint32_t kTimeExtensionType = 30;
  static constexpr std::uint32_t kLongestShortRecord = 28 * kEntryWord;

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

  static std::uint8_t* put_entry_word(std::uint8_t* at, std::uint64_t word) {
    store_unaligned(at, static_cast<std::uint32_t>(word));
    return at + kEntryWord;
  }
  std::size_t capacity() const { return page_size_ - kPageHeaderSize; }
  bool has_room_for(std::size_t bytes) const {
    return !pages_.empty() && !closed_ && pages_.back().end + bytes <= capacity();
  }
  /// Counts the entry whose record is to be at `record`, pads that, and returns it.
  std::uint8_t* end_entry(Page& page, std::uint8_t* record, std::size_t length,
                          std::uint64_t time) {
    page.end = static_cast<std::uint32_t>(record + length - page.data);
    ++page.entries;
    ++counters_.entries;
    last_time_ = time;
    put_entry_word(record + length - kEntryWord, 0);
    return record;
  }
  std::uint8_t* reserve_slowly(std::uint64_t time, std::size_t length, WhenFull when_full);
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

CpuBuffer::Entry CpuBuffer::front() const {
  const Page& page = pages_.front();
  std::uint32_t at = page.begin;
  const auto next_word = [&] {
    return load_unaligned<std::uint32_t>(page.data + std::exchange(at, at + kEntryWord));
  };
  for (std::uint64_t time = page.time;;) {
    const std::uint32_t header = next_word();
    const std::uint32_t type = header % (1U << kEntryTypeBits);
    time += header >> kEntryTypeBits;
    if (type == kTimeExtensionType) {
      time += std::uint64_t{next_word()} << kEntryDeltaBits;
      continue;
    }
    const std::uint32_t length = type == 0 ? next_word() - kEntryWord : type * kEntryWord;
    return {time, {page.data + at, length}};
  }
}

void CpuBuffer::pop(const Entry& entry) {
  Page& page = pages_.front();
  page.time = entry.time;
  page.begin = static_cast<std::uint32_t>(std::to_address(entry.bytes.end()) - page.data);
  --counters_.entries;
  ++counters_.read;
  if (--page.entries == 0) release_oldest_page();
}

}  // namespace utracefs::fs
