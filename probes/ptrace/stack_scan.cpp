#include "probes/ptrace/stack_scan.h"

#include <algorithm>
#include <cstring>

namespace utracefs::probes {

Result<void> SignalFrameScan::scan_from(RemoteAddress sp) {
  for (std::vector<RemoteAddress> stack_pointers{sp}; !stack_pointers.empty();) {
    const Range<RemoteAddress> stack = claim_stack(stack_pointers.back());
    stack_pointers.pop_back();
    UTRACEFS_TRY(scan(stack, stack_pointers));
  }
  return {};
}

/// What is left to scan above `sp`. Stacks that share a mapping, as in a heap, are read once.
Range<RemoteAddress> SignalFrameScan::claim_stack(RemoteAddress sp) {
  const MapEntry* entry = find_entry(map_, sp);
  if (entry == nullptr || !entry->writable) return {};
  Range<RemoteAddress> stack{{sp.value & ~(SignalContext::kAlignment - 1)},
                             std::min(entry->range.end, sp + kDeepestStack)};
  for (auto next = scanned_.upper_bound(stack.begin); next != scanned_.end(); ++next) {
    if (next->second > stack.begin) {
      stack.end = std::min(stack.end, next->second);
      break;
    }
    stack.begin = next->first;
  }
  stack.end.value &= ~(SignalContext::kAlignment - 1);
  if (stack.begin >= stack.end) return {};
  scanned_.emplace(stack.end, stack.begin);
  return stack;
}

/// Ordinary data can look like the start of a context at every step, so this reads from the process
/// only where `known`, the bytes from `address` on, are too few.
Result<SignalContext> SignalFrameScan::context_at(RemoteAddress address,
                                                  std::span<const std::uint8_t> known) const {
  if (known.size() < sizeof(SignalContext)) return memory_.load<SignalContext>(address);
  SignalContext context{};
  std::memcpy(&context, known.data(), sizeof context);
  return context;
}

Result<void> SignalFrameScan::scan(Range<RemoteAddress> stack,
                                   std::vector<RemoteAddress>& stack_pointers) {
  constexpr std::uint64_t kPage = 4096;
  std::uint64_t step = 16 * kPage;
  std::vector<std::uint8_t> bytes;
  for (RemoteAddress at = stack.begin; at < stack.end;) {
    bytes.resize(std::min(step - at.value % kPage, stack.end - at));
    if (const auto read = memory_.read(at, bytes); !read) {
      if (read.error().code == ESRCH) return read;
      if (step == kPage) break;  // A guard region, which ends the stack.
      step = kPage;
      continue;
    }
    for (std::size_t offset = 0; offset < bytes.size(); offset += SignalContext::kAlignment) {
      std::uint64_t flags = 0;
      std::memcpy(&flags, &bytes[offset], sizeof flags);
      if (!SignalContext::may_start_with(flags)) continue;
      const auto context = context_at(at + offset, std::span(bytes).subspan(offset));
      if (!context || !context->is_plausible_at(at + offset)) continue;
      frames_.push_back({SignalContext::ip_slot(at + offset), context->ip()});
      stack_pointers.push_back(context->sp());
    }
    at = at + bytes.size();
  }
  return {};
}

}  // namespace utracefs::probes
