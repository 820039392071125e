#include "probes/engine/write/pristine.h"

#include <fcntl.h>

#include <algorithm>
#include <numeric>

#include "probes/base/task.h"

namespace utracefs::probes {
namespace {

constexpr std::uint64_t kBytesInPage = 4096;
/// So much is put together at once, which keeps it in the cache.
constexpr std::uint64_t kPagesPerWrite = 16;

std::uint64_t page_number(RemoteAddress address) { return address.value / kBytesInPage; }

/// A counting sort, since there are thousands and the order within a page does not matter.
std::vector<Patch> sort_by_page(std::span<const Patch> patches) {
  const auto [lowest, highest] = std::ranges::minmax_element(patches, {}, &Patch::address);
  const std::uint64_t first = page_number(lowest->address);
  std::vector<std::uint32_t> starts(page_number(highest->address) - first + 2);
  for (const Patch& patch : patches) ++starts[page_number(patch.address) - first + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Patch> sorted(patches.size());
  for (const Patch& patch : patches) sorted[starts[page_number(patch.address) - first]++] = patch;
  return sorted;
}

}  // namespace

bool is_pristine(const Process& process, Range<RemoteAddress> range) {
  constexpr std::uint64_t kPresentOrSwapped = std::uint64_t{3} << 62;
  constexpr std::uint64_t kOfFile = std::uint64_t{1} << 61;
  const UniqueFd file(::open(task_path(process.pid(), "pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  std::vector<std::uint64_t> pages(page_number(range.end - 1) - page_number(range.begin) + 1);
  const auto size = static_cast<ssize_t>(std::span(pages).size_bytes());
  const auto offset = static_cast<off_t>(page_number(range.begin) * sizeof pages[0]);
  return file && ::pread(file.get(), pages.data(), size, offset) == size &&
         std::ranges::all_of(pages, [](std::uint64_t page) {
           return (page & kPresentOrSwapped) == 0 || (page & kOfFile) != 0;
         });
}

Result<void> patch_pristine(const Image& image, std::uint64_t bias, std::span<const Patch> patches,
                            const WriteCode& write) {
  const std::vector<Patch> sorted = sort_by_page(patches);
  std::vector<std::uint8_t> bytes;
  for (auto next = sorted.begin(); next != sorted.end();) {
    // A page with no patch in it ends the run, since writing it would make the process a copy.
    const auto first = next;
    Range<RemoteAddress> run{first->address, first->address + first->size};
    for (; next != sorted.end(); ++next) {
      const std::uint64_t page = page_number(next->address);
      const bool is_full = page - page_number(first->address) >= kPagesPerWrite;
      if (page > page_number(run.end - 1) + (is_full ? 0 : 1)) break;
      run = {std::min(run.begin, next->address), std::max(run.end, next->address + next->size)};
    }
    const auto original = image.code({run.begin.value - bias}).first(run.size());
    bytes.assign(original.begin(), original.end());
    for (auto patch = first; patch != next; ++patch) {
      std::ranges::copy(patch->code(), &bytes[patch->address - run.begin]);
    }
    UTRACEFS_TRY(write(run.begin, bytes));
  }
  return {};
}

}  // namespace utracefs::probes
