#include "fs/buffer/cpu_buffer.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace utracefs::fs {
namespace {

constexpr std::uint64_t kPageMissedEvents = 1U << 31;
constexpr std::uint64_t kPageMissedCountStored = 1U << 30;

}  // namespace

std::size_t CpuBuffer::largest_record() const { return capacity() - std::size_t{2} * kEntryWord; }

void CpuBuffer::set_page_limit(std::size_t limit) {
  page_limit_ = limit;
  while (pages_.size() > limit) overwrite_oldest_page();
  spare_.clear();
  closed_ = false;
}

bool CpuBuffer::append(std::uint64_t time, std::span<const std::uint8_t> record,
                       WhenFull when_full) {
  std::uint8_t* const room = reserve(time, record.size(), when_full);
  if (room != nullptr) std::memcpy(room, record.data(), record.size());
  return room != nullptr;
}

std::uint8_t* CpuBuffer::reserve_slowly(std::uint64_t time, std::size_t length,
                                        WhenFull when_full) {
  const bool is_long = length > kLongestShortRecord;
  time = std::max(time, last_time_);
  std::uint64_t delta = time - last_time_;
  const std::size_t words = 1 + (is_long ? 1 : 0) + (delta >> kEntryDeltaBits != 0 ? 2 : 0);

  if (!has_room_for(words * kEntryWord + length)) {
    if (length > largest_record() || !start_page(time, when_full)) {
      ++counters_.dropped;
      return nullptr;
    }
    delta = 0;
  }
  Page& page = pages_.back();
  std::uint8_t* at = page.data + page.end;
  if (delta >> kEntryDeltaBits != 0) {
    at = put_entry_word(at, delta << kEntryTypeBits | kTimeExtensionType);
    at = put_entry_word(at, std::exchange(delta, 0) >> kEntryDeltaBits);
  }
  at = put_entry_word(at, delta << kEntryTypeBits | (is_long ? 0 : length / kEntryWord));
  if (is_long) at = put_entry_word(at, length + kEntryWord);
  return end_entry(page, at, length, time);
}

bool CpuBuffer::start_page(std::uint64_t time, WhenFull when_full) {
  const bool is_full = pages_.size() >= page_limit_;
  closed_ = is_full && when_full == WhenFull::kDrop;
  if (closed_) return false;
  if (is_full) overwrite_oldest_page();
  if (spare_.empty()) spare_.push_back(std::make_shared<Storage::element_type>(capacity()));
  std::uint8_t* data = spare_.back()->data();
  pages_.push_back({std::move(spare_.back()), data, time});
  spare_.pop_back();
  return true;
}

void CpuBuffer::overwrite_oldest_page() {
  counters_.overwritten += pages_.front().entries;
  lost_ += pages_.front().entries;
  release_oldest_page();
}

void CpuBuffer::release_oldest_page() {
  Page& page = pages_.front();
  counters_.entries -= page.entries;
  if (!page.shared) spare_.push_back(std::move(page.storage));
  pages_.pop_front();
}

void CpuBuffer::clear() {
  while (!pages_.empty()) release_oldest_page();
  last_time_ = lost_ = 0;
  closed_ = false;
  counters_ = {};
}

void CpuBuffer::take_page(std::string& out) {
  const Page& page = pages_.front();
  const std::size_t size = page.end - page.begin;
  out.append(page_size_, '\0');
  auto* header = reinterpret_cast<std::uint8_t*>(&out[out.size() - page_size_]);
  std::memcpy(header + kPageHeaderSize, page.data + page.begin, size);

  std::uint64_t commit = size;
  if (const std::uint64_t lost = take_lost(); lost != 0) {
    commit |= kPageMissedEvents;
    if (size + sizeof lost <= capacity()) {
      commit |= kPageMissedCountStored;
      store_unaligned(header + kPageHeaderSize + size, lost);
    }
  }
  store_unaligned(header, page.time);
  store_unaligned(header + sizeof page.time, commit);
  counters_.read += page.entries;
  release_oldest_page();
}

CpuBuffer CpuBuffer::share() {
  for (Page& page : pages_) page.shared = true;
  CpuBuffer copy(page_size_, page_limit_);
  copy.pages_ = pages_;
  copy.counters_ = counters_;
  return copy;
}

std::size_t CpuBuffer::bytes() const {
  std::size_t total = 0;
  for (const Page& page : pages_) total += page.end - page.begin;
  return total;
}

}  // namespace utracefs::fs
