#include "probes/agent/own_code.h"

#include <sys/mman.h>

#include <algorithm>
#include <iterator>
#include <string_view>

#include "probes/agent/survey.h"
#include "probes/libc/raw_file.h"

namespace utracefs::agent {
namespace {

/// MADV_POPULATE_WRITE, of Linux 5.14. Without it, each page is copied at its first store.
constexpr int kPopulateForWriting = 23;

Span opened;

/// The code stays executable throughout, since a security module might not give that right back.
bool protect(Span code, int more) {
  return !failed(
      system_call(SYS_mprotect, code.begin, code.end - code.begin, PROT_READ | PROT_EXEC | more));
}

bool make_writable(Span code) {
  if (opened.end != 0 || !protect(code, PROT_WRITE)) return false;
  opened = code;
  __atomic_store_n(&info.open_code, code.begin, __ATOMIC_SEQ_CST);  // before any page is copied
  return true;
}

void copy_pages(const OwnCode& code) {
  for (const OwnCode::Run run : code.runs) {
    if (run.count == 0) break;
    system_call(SYS_madvise, opened.begin + run.first * kPageSize, run.count * kPageSize,
                kPopulateForWriting);
  }
}

std::uint64_t take_hex(std::string_view& text) {
  std::uint64_t number = 0;
  for (; !text.empty() && text.front() >= '0'; text.remove_prefix(1)) {
    number = number * 16 + (text.front() <= '9' ? text.front() - '0' : text.front() - 'a' + 10);
  }
  return number;
}

/// A file's private, read-only code, or an empty span.
Span code_of_size(std::uint64_t size) {
  char buffer[kPageSize];
  const libc::RawFd maps(
      system_call(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC));
  // Each read gives whole lines, unless one is longer than the buffer.
  for (long got = 0; (got = system_call(SYS_read, maps.get(), buffer, sizeof buffer)) > 0;) {
    for (std::string_view text(buffer, got); !text.empty();) {
      const std::size_t end_of_line = text.find('\n');
      if (end_of_line == text.npos) return {};
      std::string_view line = text;
      line.remove_suffix(text.size() - end_of_line);
      text.remove_prefix(end_of_line + 1);
      Span range{take_hex(line), 0};
      line.remove_prefix(1);
      range.end = take_hex(line);
      if (range.end - range.begin == size && line.starts_with(" r-xp ") &&
          line.find('/') != line.npos) {
        return range;
      }
    }
  }
  return {};
}

bool is_pristine(Span code) {
  const libc::RawFd page_map(
      system_call(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  std::uint64_t pages[kPageSize / sizeof(std::uint64_t)] = {};
  for (std::uint64_t next = code.begin / kPageSize; next < code.end / kPageSize;) {
    const std::uint64_t count =
        std::min<std::uint64_t>(code.end / kPageSize - next, std::size(pages));
    const auto size = static_cast<long>(count * sizeof *pages);
    if (system_call(SYS_pread64, page_map.get(), pages, size, next * sizeof *pages) != size ||
        !std::all_of(pages, pages + count, OwnCode::is_pristine)) {
      return false;
    }
    next += count;
  }
  return true;
}

/// A page is copied in half the time if it is not mapped yet.
bool open_unmapped(Span code) {
  // This keeps batches away, whose patches would be dropped too; see Process::begin_writing.
  __atomic_exchange_n(&info.owed.count, 1, __ATOMIC_SEQ_CST);
  const bool may_drop =
      __atomic_load_n(&info.edition, __ATOMIC_SEQ_CST) != AgentInfo::kBeingWritten &&
      is_pristine(code);
  if (may_drop) system_call(SYS_madvise, code.begin, code.end - code.begin, MADV_DONTNEED);
  const bool is_open = may_drop && make_writable(code);
  __atomic_store_n(&info.owed.count, 0, __ATOMIC_RELEASE);
  return is_open;
}

void fill_arena(std::uint64_t bytes) {
  const AgentInfo::Arena* const arena = arena_near(opened.begin);
  if (arena == nullptr || bytes > arena->size) return;
  const Span whole{arena->address, arena->address + arena->size};
  if (!protect(whole, PROT_WRITE)) return;
  system_call(SYS_madvise, whole.begin, bytes, kPopulateForWriting);
  protect(whole, 0);
}

}  // namespace

void open_code(const OwnCode& code) {
  if (make_writable({code.address, code.address + code.size})) copy_pages(code);
}

// Its buffers must stay off the stack of a fork in a signal handler.
[[gnu::noinline]] void expect_code(const OwnCode& last) {
  const Span code = code_of_size(last.size);
  if (code.end == 0 || !open_unmapped(code)) return;
  fill_arena(last.arena_bytes);
  copy_pages(last);
}

void close_code() {
  if (opened.end == 0) return;
  const auto* const jumps = reinterpret_cast<const OwnCode::Jump*>(info.owed.address);
  for (std::uint64_t i = 0, count = info.owed.count; i < count; ++i) {
    auto* const site = reinterpret_cast<std::uint8_t*>(opened.begin + jumps[i].offset);
    for (std::uint8_t at = 0; at < jumps[i].size; ++at) site[at] = jumps[i].bytes[at];
  }
  protect(opened, 0);
  opened = {};
  info.open_code = 0;
  __atomic_store_n(&info.owed.count, 0, __ATOMIC_RELEASE);  // for Process::begin_writing
}

}  // namespace utracefs::agent
