#include "probes/agent/own_code.h"

#include <sys/mman.h>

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

}  // namespace

void open_code(const OwnCode& code) {
  const Span whole{code.address, code.address + code.size};
  if (!protect(whole, PROT_WRITE)) return;
  opened = whole;
  __atomic_store_n(&info.code_is_open, 1, __ATOMIC_RELEASE);
  for (const OwnCode::Run run : code.runs) {
    if (run.count == 0) break;
    system_call(SYS_madvise, code.address + run.first * kPageSize, run.count * kPageSize,
                kPopulateForWriting);
  }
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
  info.code_is_open = 0;
  __atomic_store_n(&info.owed.count, 0, __ATOMIC_RELEASE);  // for Process::begin_writing
}

}  // namespace utracefs::agent
