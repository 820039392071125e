#include "probes/ptrace/frame_scan.h"

#include <algorithm>
#include <array>

#include "probes/arch/thread.h"

namespace utracefs::probes {
namespace {

constexpr std::uint64_t kScanWord = sizeof(std::uint64_t);
/// Any further one counts without a second look.
constexpr std::size_t kMostStraySlots = 1 << 16;
constexpr std::size_t kWordsFromIpToMark = SignalContext::kMarkAfterIp / kScanWord;

}  // namespace

void StrayAddresses::watch(RemoteAddress address) {
  sieve_[address.value % kSieveSize] = true;
  watched_.insert(address);
}

Result<void> FrameScan::search(Range<RemoteAddress> range) {
  constexpr std::uint64_t kPage = 4096;
  constexpr std::uint64_t kBlock = 16 * kPage;
  RemoteAddress by_page_until;
  for (RemoteAddress at{range.begin.value / kScanWord * kScanWord}; at + kScanWord <= range.end;) {
    const std::uint64_t step = at < by_page_until ? kPage : kBlock;
    block_.resize(std::min(step - at.value % kPage, range.end - at) / kScanWord);
    const std::span bytes(reinterpret_cast<std::uint8_t*>(block_.data()),
                          block_.size() * kScanWord);
    if (const auto read = memory_.read(at, bytes)) {
      search_block(at);
    } else if (read.error().code == ESRCH) {
      return read;
    } else if (step == kBlock) {
      by_page_until = at + bytes.size();
      continue;
    }
    at = at + bytes.size();
  }
  return {};
}

void FrameScan::search_block(RemoteAddress address) {
  for (auto mark = block_.begin();
       (mark = std::find(mark, block_.end(), SignalContext::kMark)) != block_.end(); ++mark) {
    const auto index = static_cast<std::size_t>(mark - block_.begin());
    const RemoteAddress slot = address + index * kScanWord - SignalContext::kMarkAfterIp;
    const RemoteAddress ip = index >= kWordsFromIpToMark
                                 ? RemoteAddress{block_[index - kWordsFromIpToMark]}
                                 : saved_at(slot);
    if (is_wanted_(ip)) slots_.push_back(slot);
  }
  for (std::size_t index = 0; strays_ != nullptr && index < block_.size(); ++index) {
    if (!strays_->is_watched(block_[index])) continue;
    // It is read again, since a frame's mark may lie in the next block.
    const RemoteAddress slot = address + index * kScanWord;
    if (stray_slots_.size() == kMostStraySlots) {
      strays_->note_found({block_[index]});
    } else if (saved_at(slot).value == 0) {
      stray_slots_.push_back(slot);
    }
  }
}

RemoteAddress FrameScan::saved_at(RemoteAddress slot) const {
  const auto words = memory_.load<std::array<std::uint64_t, kWordsFromIpToMark + 1>>(slot);
  return {words && words->back() == SignalContext::kMark ? words->front() : 0};
}

}  // namespace utracefs::probes
