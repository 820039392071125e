#include "probes/agent/fetch.h"

#include "probes/agent/call_stamps.h"
#include "probes/agent/formula.h"
#include "probes/agent/memory.h"
#include "probes/agent/stubs.h"

namespace utracefs::agent {
namespace {

using Source = FetchOp::Source;
using Store = FetchOp::Store;

/// So many arguments share each call to the kernel.
constexpr std::uint32_t kGroup = 16;
/// So much of a string is read along with the others, before its length is known.
constexpr std::uint32_t kPreview = 128;

struct Workspace {
  std::uint64_t values[kGroup];
  iovec to[kGroup];
  iovec from[kGroup];
  std::uint8_t asker[kGroup];
  std::uint32_t preview_size[kGroup];
  char previews[kGroup][kPreview];
  StepStack stack;
};
static_assert(kMaxDataSize + sizeof(std::uint64_t) + sizeof(Workspace) <= kFetchRoom);

template <typename T>
void put(void* at, T value) {
  __builtin_memcpy(at, &value, sizeof value);
}

std::uint64_t cut_bits(const FetchOp& op, std::uint64_t value) {
  if (op.bit_width == 0) return value;
  return value >> op.bit_offset & ~std::uint64_t{0} >> (64 - op.bit_width);
}

std::uint64_t at_most(std::uint64_t a, std::uint64_t b) { return a < b ? a : b; }
std::uint64_t rest_of_page(std::uint64_t address) { return kPageSize - address % kPageSize; }

/// Ends the string that has been copied to the end of the hit's data. Returns its length and place.
[[gnu::always_inline]] inline std::uint32_t end_string(std::uint8_t* data, std::uint32_t& size,
                                                       std::uint64_t length) {
  data[size + length] = '\0';
  const std::uint32_t location = static_cast<std::uint32_t>(length + 1) << 16 | size;
  size += length + 1;
  return location;
}

/// Fetches a group of arguments in step, one level of pointers at a time, so that they share their
/// calls to the kernel.
class Fetcher {
 public:
  Fetcher(const Thread& thread, const HitFrame& frame, const ProbeRecord& record,
          const Memory& memory, std::uint8_t* data, std::uint32_t size)
      : thread_(thread),
        frame_(frame),
        record_(record),
        memory_(memory),
        data_(data),
        work_(*reinterpret_cast<Workspace*>(data + kMaxDataSize + sizeof(std::uint64_t))),
        size_(size) {}

  std::uint32_t size() const { return size_; }

  void run(const FetchOp* ops, std::uint32_t count, const std::uint64_t* saved) {
    faults_ = 0;
    std::uint32_t depth = 0;
    for (std::uint32_t i = 0; i < count; ++i) {
      work_.values[i] = ops[i].source == Source::kFormula ? compute(ops[i], i, saved)
                                                          : source_value(ops[i], saved);
      if (ops[i].loads > depth) depth = ops[i].loads;
    }
    for (std::uint32_t level = 0; level < depth; ++level) {
      for (std::uint32_t i = 0; i < count; ++i) {
        if (level >= ops[i].loads || faulted(i)) continue;
        const std::uint64_t offset = reinterpret_cast<const std::uint64_t*>(extra(ops[i]))[level];
        request(i, work_.values[i] + offset, &work_.values[i], sizeof(std::uint64_t));
      }
      finish_requests();
    }
    for (std::uint32_t i = 0; i < count; ++i) request_content(ops[i], i);
    finish_requests();
    if (const std::ptrdiff_t first = ops - record_.ops(); faults_ != 0 && first < 64) {
      all_faults_ |= std::uint64_t{faults_} << first;
    }
    for (std::uint32_t i = 0; i < count; ++i) store(ops[i], i);
  }

 private:
  bool faulted(std::uint32_t i) const { return (faults_ >> i & 1) != 0; }
  const char* extra(const FetchOp& op) const {
    return reinterpret_cast<const char*>(&record_) + op.extra;
  }

  std::uint64_t source_value(const FetchOp& op, const std::uint64_t* saved) const {
    if (op.source == Source::kRegister) return frame_.registers[op.index];
    if (op.source == Source::kAddress) return process.control->biases[op.file] + op.number;
    if (op.source == Source::kCpuTime) return thread_cpu_time();
    if (op.source == Source::kCaller) {
      const StubRecord* const stub = stub_at(frame_.return_address());
      return stub != nullptr ? stub->caller : frame_.return_address();
    }
    return op.source == Source::kSaved ? saved[op.index] : op.number;
  }

  std::uint64_t compute(const FetchOp& op, std::uint32_t i, const std::uint64_t* saved) {
    const auto* steps = reinterpret_cast<const Step*>(extra(op) + op.loads * sizeof(std::uint64_t));
    if (!run_steps(steps, op.number, frame_, saved, memory_, work_.stack)) faults_ |= 1U << i;
    // A counted string has no preview, so its length goes there.
    work_.preview_size[i] = at_most(work_.stack[1], kMaxDataSize);
    return work_.stack[0];
  }

  void request(std::uint32_t i, std::uint64_t from, void* to, std::uint32_t size) {
    if (memory_.copy(from, to, size)) return;
    if (from < kPageSize) {
      faults_ |= 1U << i;
    } else {
      work_.to[requests_] = {to, size};
      work_.from[requests_] = {reinterpret_cast<void*>(from), size};
      work_.asker[requests_++] = static_cast<std::uint8_t>(i);
    }
  }

  void finish_requests() {
    if (requests_ == 0) return;
    memory_.read_by_kernel(work_.to, work_.from, requests_);
    for (std::uint32_t n = 0; n < requests_; ++n) {
      if (work_.to[n].iov_len == 0) faults_ |= 1U << work_.asker[n] % kGroup;
    }
    requests_ = 0;
  }

  void request_content(const FetchOp& op, std::uint32_t i) {
    if (faulted(i) || op.source == Source::kComm || op.source == Source::kText) return;
    const std::uint64_t address = work_.values[i] + static_cast<std::uint64_t>(op.offset);
    if (op.store == Store::kMemory) {
      request(i, address, data_ + op.at, std::uint32_t{op.size} * op.count);
    } else if (op.store == Store::kString) {
      const bool direct = memory_.is_direct(address);
      work_.preview_size[i] = direct ? 0 : at_most(kPreview, rest_of_page(address));
      if (!direct) request(i, address, work_.previews[i], work_.preview_size[i]);
    }
  }

  void store(const FetchOp& op, std::uint32_t i) {
    std::uint8_t* const at = data_ + op.at;
    const std::uint64_t address = work_.values[i] + static_cast<std::uint64_t>(op.offset);
    if (op.source == Source::kComm) {
      char name[kNameSize];
      read_thread_name(thread_, name);
      put(at, add_string(0, name, kNameSize));
    } else if (op.source == Source::kText) {
      put(at, add_string(0, extra(op), op.number + 1));
    } else if (op.source == Source::kFaults) {
      put(at, all_faults_);
    } else if (op.store == Store::kCountedString) {
      put(at, faulted(i) ? size_ : add_string(address, nullptr, 0, work_.preview_size[i]));
    } else if (op.store == Store::kValue) {
      Memory::put_sized(at, faulted(i) ? 0 : cut_bits(op, work_.values[i]), op.size);
    } else if (op.store == Store::kMemory) {
      finish_items(op, faulted(i));
    } else if (op.store == Store::kString) {
      const std::uint32_t known = at_most(work_.preview_size[i], kPreview);
      put(at, faulted(i) ? size_ : add_string(address + known, work_.previews[i], known));
    } else {
      for (std::size_t item = 0; item < op.count; ++item) {
        std::uint64_t text = 0;
        const bool found =
            !faulted(i) && memory_.read(address + item * 8, &text, sizeof text) == sizeof text;
        put(at + item * 4, found ? add_string(text, nullptr, 0) : size_);
      }
    }
  }

  void finish_items(const FetchOp& op, bool fault) {
    if (!fault && op.bit_width == 0) return;
    for (std::size_t item = 0; item < op.count; ++item) {
      std::uint8_t* const at = data_ + op.at + item * op.size;
      std::uint64_t value = 0;
      for (std::uint32_t n = 0; n < op.size; ++n) value |= std::uint64_t{at[n]} << 8 * n;
      Memory::put_sized(at, fault ? 0 : cut_bits(op, value), op.size);
    }
  }

  /// Copies up to a NUL or `limit` bytes, and returns how many came before the NUL.
  [[gnu::always_inline]] static std::uint64_t copy_text(char* to, const char* from,
                                                        std::uint64_t limit) {
    constexpr std::uint64_t kOnes = 0x0101010101010101;
    std::uint64_t length = 0;
    for (; length + 8 <= limit; length += 8) {
      const std::uint64_t word = *reinterpret_cast<const volatile std::uint64_t*>(from + length);
      put(to + length, word);
      const std::uint64_t zeros = (word - kOnes) & ~word & kOnes << 7;
      if (zeros != 0) return length + static_cast<std::uint64_t>(__builtin_ctzll(zeros)) / 8;
    }
    for (; length < limit; ++length) {
      to[length] = from[length];
      if (to[length] == '\0') break;
    }
    return length;
  }

  /// Appends the string that starts with the `known` bytes at `start` and goes on at `rest`.
  /// Returns its length and place, with a length of 0 for a fault.
  std::uint32_t add_string(std::uint64_t rest, const char* start, std::uint64_t known,
                           std::uint64_t longest = kMaxDataSize) {
    if (size_ >= kMaxDataSize) return size_;
    char* const text = reinterpret_cast<char*>(data_ + size_);
    const std::uint64_t room = at_most(kMaxDataSize - size_ - 1, longest);
    std::uint64_t offered = at_most(known, room);
    std::uint64_t length = copy_text(text, start, offered);
    while (length == offered && length < room) {
      Memory::Text piece = memory_.copy_text(rest, text + length, room - length);
      if (piece.offered == 0) {
        const std::uint64_t size =
            at_most(rest_of_page(rest), at_most(length == 0 ? kPreview : kPageSize, room - length));
        if (memory_.read(rest, text + length, size) != size) return size_;
        piece = {size, copy_text(text + length, text + length, size)};
      }
      length += piece.length;
      offered += piece.offered;
      rest += piece.offered;
    }
    return end_string(data_, size_, length);
  }

  const Thread& thread_;
  const HitFrame& frame_;
  const ProbeRecord& record_;
  const Memory& memory_;
  std::uint8_t* data_;
  Workspace& work_;
  std::uint32_t size_;
  std::uint32_t faults_ = 0;  ///< Of the group.
  std::uint64_t all_faults_ = 0;
  std::uint32_t requests_ = 0;
};

[[gnu::noinline]] std::uint32_t fetch_rest(const Thread& thread, const HitFrame& frame,
                                           const ProbeRecord& record, const std::uint64_t* saved,
                                           const Memory& memory, const FetchOp* first,
                                           std::uint8_t* data, std::uint32_t size) {
  Fetcher fetcher(thread, frame, record, memory, data, size);
  for (const FetchOp* const end = record.ops() + record.op_count; first < end; first += kGroup) {
    fetcher.run(first, at_most(kGroup, end - first), saved);
  }
  return fetcher.size();
}

/// Fetches numbers and strings at the ends of chains of pointers, with no system call.
class ChainFollower {
 public:
  ChainFollower(const HitFrame& frame, const ProbeRecord& record, const Memory& memory)
      : frame_(frame), record_(record), memory_(memory) {}

  /// Returns false if the argument is of another kind, or needs the kernel.
  [[gnu::always_inline]] bool fetch(const FetchOp& op, std::uint8_t* data, std::uint32_t& size) {
    if (op.source != Source::kRegister || op.bit_width != 0) return false;
    std::uint64_t value = frame_.registers[op.index];
    if (op.loads != 0 && !follow(op, value)) return false;
    const std::uint64_t address = value + static_cast<std::uint64_t>(op.offset);
    if (op.store == Store::kMemory)
      return op.count == 1 && memory_.copy(address, data + op.at, op.size);
    if (op.store == Store::kValue) {
      Memory::put_sized(data + op.at, value, op.size);
      return true;
    }
    if (op.store != Store::kString || size >= kMaxDataSize) return false;
    const Memory::Text text =
        memory_.copy_text(address, reinterpret_cast<char*>(data + size), kMaxDataSize - size - 1);
    if (text.length == text.offered) return false;
    put(data + op.at, end_string(data, size, text.length));
    return true;
  }

 private:
  /// The last pointer that was loaded at some depth. Members of one object share theirs.
  struct Link {
    std::uint64_t address = 0;
    std::uint64_t value = 0;
  };

  [[gnu::always_inline]] bool step(Link& link, std::uint64_t offset, std::uint64_t& value) const {
    const std::uint64_t address = value + offset;
    if (link.address != address || address == 0) {
      if (!memory_.load(address, value)) return false;
      link = {address, value};
    }
    value = link.value;
    return true;
  }

  [[gnu::always_inline]] bool follow(const FetchOp& op, std::uint64_t& value) {
    const auto* offsets =
        reinterpret_cast<const std::uint64_t*>(reinterpret_cast<const char*>(&record_) + op.extra);
    if (!step(first_, offsets[0], value)) return false;
    for (std::uint32_t level = 1; level < op.loads; ++level) {
      if (!step(later_, offsets[level], value)) return false;
    }
    return true;
  }

  const HitFrame& frame_;
  const ProbeRecord& record_;
  const Memory& memory_;
  Link first_;
  Link later_;
};

}  // namespace

std::uint32_t fetch(const Thread& thread, const HitFrame& frame, const ProbeRecord& record,
                    const std::uint64_t* saved, std::uint8_t* data) {
  const Memory memory(thread, frame);
  ChainFollower follower(frame, record, memory);
  std::uint32_t size = record.fixed_size;
  for (const FetchOp *op = record.ops(), *end = op + record.op_count; op != end; ++op) {
    if (!follower.fetch(*op, data, size)) [[unlikely]]
      return fetch_rest(thread, frame, record, saved, memory, op, data, size);
  }
  return size;
}

}  // namespace utracefs::agent
