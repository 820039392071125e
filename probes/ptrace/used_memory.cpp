#include "probes/ptrace/used_memory.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "probes/base/task.h"
#include "probes/libc/runtime.h"

namespace utracefs::probes {
namespace {

constexpr std::uint64_t kUsedPageSize = 4096;
constexpr std::uint64_t kPagesInPiece = 512;

/// That is the name of shared anonymous memory.
bool is_shared_file(const MapEntry& entry) { return entry.shared && entry.path != "/dev/zero"; }

bool can_hold_a_stack(const MapEntry& entry) {
  // To read a device's memory could change it.
  const bool is_device = entry.path.starts_with("anon_inode:") ||
                         (entry.path.starts_with("/dev/") && !entry.path.starts_with("/dev/shm/"));
  const bool is_ours = entry.path.starts_with("/memfd:utracefs-");
  return entry.writable && entry.readable && !(is_shared_file(entry) && (is_device || is_ours));
}

/// Given its word in /proc/PID/pagemap.
bool page_has_been_written(std::uint64_t word, const MapEntry& mapping) {
  constexpr std::uint64_t kPresentOrSwapped = std::uint64_t{3} << 62;
  constexpr std::uint64_t kFileOrShared = std::uint64_t{1} << 61;
  return (word & kPresentOrSwapped) != 0 && (mapping.shared || (word & kFileOrShared) == 0);
}

Error too_much_to_search(std::string_view what, std::uint64_t limit) {
  return {EBUSY,
          fmt::format("its jump covers several instructions, and the process has over {} GiB of {} "
                      "to search for signal frames that return among them",
                      limit >> 30, what),
          Cause::kUnsafeSite};
}

}  // namespace

Result<UsedMemory> UsedMemory::of(pid_t tid, const std::vector<MapEntry>& map,
                                  const RemoteMemory& memory) {
  UsedMemory used;
  std::ranges::copy_if(map, std::back_inserter(used.mappings_), can_hold_a_stack);
  const auto is_vast = [](const MapEntry& entry) { return entry.range.size() > kMostBytes; };
  if (std::ranges::any_of(used.mappings_, is_vast) && has_shadow_memory(map, memory)) {
    std::erase_if(used.mappings_, is_vast);
  }
  for (const MapEntry& entry : used.mappings_) used.address_space_ += entry.range.size();
  if (used.address_space_ > kMostAddressSpace) {
    return too_much_to_search("address space", kMostAddressSpace);
  }

  used.page_map_.reset(::open(task_path(tid, "pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  const std::string status = read_task_file(tid, "status");
  used.bytes_ = (numeric_field(status, "RssAnon") + numeric_field(status, "VmSwap")) << 10;
  std::uint64_t in_files = 0;
  for (const MapEntry& entry : used.mappings_) {
    if (entry.shared) (is_shared_file(entry) ? in_files : used.bytes_) += entry.range.size();
  }
  const std::uint64_t resident =
      numeric_field(status, "RssFile") + numeric_field(status, "RssShmem");
  used.bytes_ += std::min(in_files, resident << 10);
  if (!used.page_map_) used.bytes_ = used.address_space_;
  if (used.bytes_ > kMostBytes) return too_much_to_search("memory", kMostBytes);
  return used;
}

bool UsedMemory::is_small() const {
  constexpr std::uint64_t kSmall = 4 << 20;
  return bytes_ + address_space_ / kUsedPageSize * sizeof(std::uint64_t) <= kSmall;
}

Result<void> UsedMemory::for_each_piece(const Visit& visit) const {
  constexpr std::uint64_t kPiece = kPagesInPiece * kUsedPageSize;
  for (const MapEntry& mapping : mappings_) {
    for (RemoteAddress at = mapping.range.begin; at < mapping.range.end; at = at + kPiece) {
      UTRACEFS_TRY(visit_pages(mapping, {at, std::min(at + kPiece, mapping.range.end)}, visit));
    }
  }
  return {};
}

Result<void> UsedMemory::visit_pages(const MapEntry& mapping, Range<RemoteAddress> range,
                                     const Visit& visit) const {
  std::array<std::uint64_t, kPagesInPiece> words;
  const std::size_t count = range.size() / kUsedPageSize;
  const auto offset = static_cast<off_t>(range.begin.value / kUsedPageSize * sizeof words[0]);
  const auto size = static_cast<ssize_t>(count * sizeof words[0]);
  if (::pread(page_map_.get(), words.data(), size, offset) != size) return visit(range);

  for (std::size_t page = 0; page < count;) {
    while (page < count && !page_has_been_written(words[page], mapping)) ++page;
    const std::size_t first = page;
    while (page < count && page_has_been_written(words[page], mapping)) ++page;
    UTRACEFS_TRY(visit({range.begin + first * kUsedPageSize, range.begin + page * kUsedPageSize}));
  }
  return {};
}

}  // namespace utracefs::probes
