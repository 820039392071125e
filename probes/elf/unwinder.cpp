#include "probes/elf/unwinder.h"

#include "probes/arch/elf.h"

#include <elfutils/libdw.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <unordered_map>

#include "probes/elf/call_frames.h"
#include "probes/elf/frame_expression.h"

namespace utracefs::probes {
namespace {

constexpr auto kUnwindSp = static_cast<std::size_t>(Register::kSp);
constexpr auto kUnwindIp = static_cast<std::size_t>(Register::kIp);
constexpr std::size_t kMaxCachedSteps = 65536;

/// How to get from a frame to its caller's.
struct UnwindStep {
  struct Recovery {
    std::size_t number;
    std::vector<Dwarf_Op> location;
  };

  std::vector<Dwarf_Op> frame_address;  ///< Empty where nothing is known.
  std::vector<Recovery> recoveries;
  bool signal_frame = false;

  /// Whether the function says that it has no caller.
  bool is_outermost() const {
    return !frame_address.empty() &&
           std::ranges::count(recoveries, kUnwindIp, &Recovery::number) == 0;
  }
};

/// An ELF file of nothing but `file`'s unwind tables. Given the original, libdw would trust its
/// section headers, or else read all of it.
std::vector<char> extract_unwind_tables(const ElfFile& file) {
  const auto index = file.eh_frame_header();
  const Range<ImageAddress> frames = find_eh_frame(file);
  if (!index || frames.size() == 0) return {};
  const ImageAddress begin = std::min(index->begin, frames.begin);

  struct {
    Elf64_Ehdr file;
    Elf64_Phdr index;
  } headers{};
  std::memcpy(headers.file.e_ident, kElfIdentity.data(), kElfIdentity.size());
  headers.file.e_machine = elf_machine::kNumber;
  headers.file.e_phoff = sizeof headers.file;
  headers.file.e_phnum = 1;
  headers.index.p_type = PT_GNU_EH_FRAME;
  headers.index.p_offset = sizeof headers + (index->begin - begin);
  headers.index.p_vaddr = index->begin.value;
  headers.index.p_filesz = index->size();

  std::vector<char> bytes = file.read<char>(begin, std::max(index->end, frames.end) - begin);
  const auto* first = reinterpret_cast<const char*>(&headers);
  bytes.insert(bytes.begin(), first, first + sizeof headers);
  return bytes;
}

/// One file's call frame information, digested address by address.
class UnwindTable {
 public:
  explicit UnwindTable(const std::shared_ptr<const Image>& image)
      : image_(image),
        bytes_(extract_unwind_tables(image->file())),
        elf_(open_elf_memory(bytes_)),
        cfi_(dwarf_getcfi_elf(elf_.get()), &dwarf_cfi_end) {}

  bool expired() const { return image_.expired(); }

  const UnwindStep& step_at(ImageAddress address) {
    if (const auto found = steps_.find(address.value); found != steps_.end()) return found->second;
    if (steps_.size() == kMaxCachedSteps) steps_.clear();
    return steps_.emplace(address.value, read_step(address)).first->second;
  }

 private:
  UnwindStep read_step(ImageAddress address) const {
    Dwarf_Frame* frame = nullptr;
    if (!cfi_ || dwarf_cfi_addrframe(cfi_.get(), address.value, &frame) != 0) return {};
    const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(frame, &std::free);

    UnwindStep step;
    Dwarf_Op* operations = nullptr;
    std::size_t count = 0;
    if (dwarf_frame_info(frame, nullptr, nullptr, &step.signal_frame) != kUnwindIp ||
        dwarf_frame_cfa(frame, &operations, &count) != 0) {
      return {};
    }
    step.frame_address.assign(operations, operations + count);

    const auto recover = [&](std::size_t number) {
      std::array<Dwarf_Op, 3> storage{};
      Dwarf_Op* location = nullptr;
      if (dwarf_frame_register(frame, static_cast<int>(number), storage.data(), &location,
                               &count) == 0 &&
          count != 0) {
        step.recoveries.push_back({number, {location, location + count}});
      }
    };
    if (step.signal_frame) {
      for (std::size_t number = 0; number < UnwindRegisters::kCount; ++number) recover(number);
    } else {
      for (const Register name : elf_machine::kRecoveredRegisters)
        recover(static_cast<std::size_t>(name));
    }
    return step;
  }

  std::weak_ptr<const Image> image_;
  std::vector<char> bytes_;
  ElfHandle elf_;
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> cfi_;
  std::unordered_map<std::uint64_t, UnwindStep> steps_;
};

/// The caller's registers. Its instruction pointer is 0 if there is no caller to be found.
UnwindRegisters take_unwind_step(const UnwindStep& step, const UnwindRegisters& registers,
                                 const StackCopy& stack) {
  UnwindRegisters caller = registers;
  caller.values[kUnwindIp] = 0;
  FrameContext context{registers, stack};
  const auto frame_address = evaluate_value(step.frame_address, context);
  if (!frame_address) return caller;
  context.frame_address = caller.values[kUnwindSp] = *frame_address;
  for (const auto& [number, location] : step.recoveries) {
    // In an epilogue, a slot that has been popped is below the copy; the register has its value.
    if (const auto value = evaluate_location(location, context)) caller.values[number] = *value;
  }
  return caller;
}

}  // namespace

struct Unwinder::State {
  UnwindTable& table_of(const std::shared_ptr<const Image>& image) {
    const auto found = tables.find(image.get());
    if (found != tables.end() && !found->second.expired()) return found->second;
    std::erase_if(tables, [](const auto& entry) { return entry.second.expired(); });
    return tables.try_emplace(image.get(), image).first->second;
  }

  /// Returns whether it reached the outermost frame.
  template <typename Visit>
  bool walk(const UnwindRegisters& registers, std::span<const std::uint8_t> stack,
            const FindModule& find_module, std::size_t most_frames, Visit visit) {
    const StackCopy copy{registers.values[kUnwindSp], stack};
    UnwindRegisters current = registers;
    bool is_return_address = false;
    for (std::size_t depth = 0; depth < most_frames && current.values[kUnwindIp] != 0; ++depth) {
      const RemoteAddress address{current.values[kUnwindIp]};
      visit(Frame{address, {current.values[kUnwindSp]}});
      // A call that never returns may be its function's last instruction.
      const RemoteAddress inside = address - (is_return_address ? 1 : 0);
      const Module* module = find_module(inside);
      if (module == nullptr || !module->image) return false;

      const UnwindStep& step = table_of(module->image).step_at({inside.value - module->bias});
      if (step.is_outermost()) return true;
      const UnwindRegisters caller = take_unwind_step(step, current, copy);
      if (is_return_address && !step.signal_frame &&
          caller.values[kUnwindSp] <= current.values[kUnwindSp]) {
        return false;
      }
      is_return_address = !step.signal_frame;
      current = caller;
    }
    return false;
  }

  std::map<const Image*, UnwindTable> tables;
};

Unwinder::Unwinder() : state_(std::make_unique<State>()) {}

Unwinder::~Unwinder() = default;

void Unwinder::unwind(const UnwindRegisters& registers, std::span<const std::uint8_t> stack,
                      const FindModule& find_module, std::vector<RemoteAddress>& frames) {
  state_->walk(registers, stack, find_module, kMaxFrames,
               [&](const Frame& frame) { frames.push_back(frame.ip); });
}

Unwinder::CallStack Unwinder::unwind_all(const UnwindRegisters& registers,
                                         std::span<const std::uint8_t> stack,
                                         const FindModule& find_module) {
  CallStack calls;
  const std::size_t most_frames = 1 + stack.size() / sizeof(RemoteAddress);
  calls.is_whole = state_->walk(registers, stack, find_module, most_frames,
                                [&](const Frame& frame) { calls.frames.push_back(frame); });
  return calls;
}

}  // namespace utracefs::probes
