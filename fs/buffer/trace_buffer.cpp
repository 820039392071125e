#include "fs/buffer/trace_buffer.h"

#include <algorithm>

namespace utracefs::fs {
namespace {

constexpr std::size_t kKilobyte = 1024;

std::size_t pages_for(std::size_t bytes, std::size_t page_size) {
  const std::size_t room = page_size - CpuBuffer::kPageHeaderSize;
  return std::max((bytes + room - 1) / room, CpuBuffer::kFewestPages);
}

std::size_t room_of(const CpuBuffer& buffer) {
  return buffer.page_limit() * (buffer.page_size() - CpuBuffer::kPageHeaderSize);
}

}  // namespace

TraceBuffer::TraceBuffer(std::uint32_t cpus) {
  const std::size_t pages = pages_for(kDefaultKilobytes * kKilobyte, CpuBuffer::kSmallestPage);
  cpus_.reserve(cpus);
  while (cpus_.size() < cpus) cpus_.emplace_back(CpuBuffer::kSmallestPage, pages);
}

std::span<CpuBuffer> TraceBuffer::select(CpuChoice cpu) {
  return cpu ? std::span(cpus_).subspan(*cpu, 1) : cpus_;
}

bool TraceBuffer::empty(CpuChoice cpu) {
  return std::ranges::all_of(select(cpu), &CpuBuffer::empty);
}

void TraceBuffer::clear(CpuChoice cpu) {
  for (CpuBuffer& buffer : select(cpu)) buffer.clear();
}

std::size_t TraceBuffer::kilobytes(std::uint32_t cpu) const {
  return room_of(cpus_[cpu]) / kKilobyte;
}

std::size_t TraceBuffer::total_kilobytes() const {
  std::size_t total = 0;
  for (const CpuBuffer& buffer : cpus_) total += room_of(buffer) / kKilobyte;
  return total;
}

void TraceBuffer::resize(CpuChoice cpu, std::size_t kilobytes) {
  for (CpuBuffer& buffer : select(cpu)) {
    buffer.set_page_limit(pages_for(kilobytes * kKilobyte, page_size()));
  }
}

void TraceBuffer::set_page_size(std::size_t page_size) {
  for (CpuBuffer& buffer : cpus_) buffer = {page_size, pages_for(room_of(buffer), page_size)};
}

TraceBuffer TraceBuffer::blank() const {
  TraceBuffer blank;
  for (const CpuBuffer& buffer : cpus_) {
    blank.cpus_.emplace_back(buffer.page_size(), buffer.page_limit());
  }
  return blank;
}

TraceBuffer TraceBuffer::share() {
  TraceBuffer copy;
  for (CpuBuffer& buffer : cpus_) copy.cpus_.push_back(buffer.share());
  return copy;
}

}  // namespace utracefs::fs
