#include "probes/ptrace/safe_moment.h"

#include <fmt/core.h>
#include <linux/futex.h>
#include <linux/rseq.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "probes/arch/thread.h"
#include "probes/base/task.h"
#include "probes/elf/regular_file.h"
#include "probes/ptrace/interruption.h"
#include "probes/ptrace/loaded_module.h"
#include "probes/ptrace/runtime.h"
#include "probes/ptrace/transfer.h"

namespace utracefs::probes {
namespace {

std::shared_ptr<const Image> open_mapped_image(pid_t tid, const MapEntry& entry) {
  const std::string root = task_path(tid, "root");
  // Opening the first takes privilege; a process in a chroot has the last outside its root.
  std::vector<std::string> paths{task_path(
      tid, fmt::format("map_files/{:x}-{:x}", entry.range.begin.value, entry.range.end.value))};
  if (!entry.deleted) paths.insert(paths.end(), {root + entry.path, entry.path});
  for (const std::string& path : paths) {
    UniqueFd file = open_if_regular(path);
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) continue;
    if (&path != paths.data() && status.st_ino != entry.file.inode) continue;
    if (auto image = Image::open(std::move(file), {entry.path, root})) return *image;
  }
  return nullptr;
}

/// A probe's code hides the function that it interrupted, which may be the loader's.
bool may_be_in_a_probe(const std::vector<MapEntry>& map, RemoteAddress ip) {
  const MapEntry* entry = find_entry(map, ip);
  if (entry == nullptr || is_agent(*entry)) return true;
  const bool may_be_arena = entry->path.empty() && !entry->writable && entry->range.size() > 4096;
  return may_be_arena && std::ranges::any_of(map, is_agent);
}

}  // namespace

bool is_ordinary_wait(const SystemCall& call) {
  if (call.number == SYS_futex) {
    // libc's own locks wait for the value 2, and fork waits for some while it holds others.
    const auto operation = static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT_BITSET ||
           (operation == FUTEX_WAIT && static_cast<std::uint32_t>(call.arguments[2]) != 2);
  }
  static constexpr std::array kWaits{
      SYS_read,          SYS_readv,           SYS_write,           SYS_writev,
      SYS_recvfrom,      SYS_recvmsg,         SYS_recvmmsg,        SYS_sendto,
      SYS_sendmsg,       SYS_accept,          SYS_accept4,         SYS_connect,
      SYS_poll,          SYS_ppoll,           SYS_select,          SYS_pselect6,
      SYS_nanosleep,     SYS_clock_nanosleep, SYS_restart_syscall, SYS_pause,
      SYS_rt_sigsuspend, SYS_wait4,           SYS_waitid,          SYS_flock,
      SYS_fcntl,         SYS_openat,          SYS_msgrcv,          SYS_mq_timedreceive,
      SYS_sendfile,      SYS_splice};
  return fails_when_stopped(call) || std::ranges::find(kWaits, call.number) != kWaits.end();
}

bool is_in_restartable_sequence(pid_t tid, const RemoteMemory& memory, const ThreadState& state) {
  __ptrace_rseq_configuration area{};
  if (::ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof area, &area) < 0) return false;
  const auto current =
      memory.load<RemoteAddress>({area.rseq_abi_pointer + offsetof(rseq, rseq_cs)});
  if (!current) return false;
  const auto start = memory.load<RemoteAddress>(*current + offsetof(rseq_cs, start_ip));
  const auto length = memory.load<std::uint64_t>(*current + offsetof(rseq_cs, post_commit_offset));
  return start && length && state.ip() - *start < *length;
}

const SafeMoment::Code& SafeMoment::code_at(pid_t tid, const std::vector<MapEntry>& map,
                                            RemoteAddress address) {
  static const Code generated;
  const MapEntry* entry = find_entry(map, address);
  if (entry == nullptr || !entry->executable || entry->path.empty()) return generated;
  const auto [known, is_new] = code_.try_emplace({entry->range.begin, entry->file});
  Code& code = known->second;
  if (!is_new) return code;

  const std::optional<LoadedModule> loaded = LoadedModule::of(*entry, map, memory_);
  if (is_libc(*entry) || entry->path == "[vdso]") {
    code.owner = Owner::kLibc;
  } else if (is_loader(*entry)) {
    code.owner = Owner::kLoaderOrAllocator;
  } else if (loaded && loaded->find("malloc")) {
    code.owner =
        is_executable_of(tid, *entry) ? Owner::kProgramWithAllocator : Owner::kLoaderOrAllocator;
  }
  if (loaded && code.owner != Owner::kLoaderOrAllocator && entry->path.starts_with('/')) {
    if (auto image = open_mapped_image(tid, *entry)) {
      code.module = {std::move(image), loaded->bias()};
    }
  }
  return code;
}

std::vector<RemoteAddress> SafeMoment::call_stack(pid_t tid, const std::vector<MapEntry>& map,
                                                  const ThreadState& state) {
  constexpr std::uint64_t kMostStack = 256 << 10;
  const MapEntry* mapping = find_entry(map, state.sp());
  std::vector<std::uint8_t> stack(
      mapping == nullptr ? 0 : std::min(mapping->range.end - state.sp(), kMostStack));
  if (!memory_.read(state.sp(), stack)) stack.clear();
  std::vector<RemoteAddress> frames;
  const auto find_module = [&](RemoteAddress address) -> const Unwinder::Module* {
    const Code& code = code_at(tid, map, address);
    return code.module ? &*code.module : nullptr;
  };
  unwinder_.unwind(state.for_unwinding(), stack, find_module, frames);
  return frames;
}

bool SafeMoment::is_signal_return(RemoteAddress address) const {
  const auto bytes =
      memory_.load<std::remove_const_t<decltype(DetourCode::kReturnFromSignal)>>(address);
  return bytes && *bytes == DetourCode::kReturnFromSignal;
}

void SafeMoment::prepare(pid_t tid, const std::vector<MapEntry>& map) {
  for (const MapEntry& entry : map) {
    if (entry.executable && (is_libc(entry) || is_executable_of(tid, entry))) {
      code_at(tid, map, entry.range.begin);
    }
  }
}

bool SafeMoment::allows_dlopen(pid_t tid, const std::vector<MapEntry>& map,
                               const ThreadState& state) {
  const SystemCall call = state.call();
  const bool in_call = call.number != SystemCall::kNone;
  const bool was_waiting =
      is_ordinary_wait(call) && (state.will_restart() || Transfer::cut_short(tid, memory_, state));
  if (creates_a_process(call) || may_be_in_a_probe(map, state.ip())) return false;
  if (const Owner top = code_at(tid, map, state.ip()).owner;
      top == Owner::kLoaderOrAllocator || (top == Owner::kLibc && !in_call)) {
    return false;
  }

  // One letter a frame, innermost first: c for libc, p for the program.
  std::string owners;
  for (const RemoteAddress frame : call_stack(tid, map, state)) {
    const MapEntry* entry = find_entry(map, frame);
    if (entry != nullptr && is_agent(*entry)) continue;  // A stub, which hides the real caller.
    const Owner owner = code_at(tid, map, frame).owner;
    if (owner == Owner::kLoaderOrAllocator || is_signal_return(frame)) return false;
    if (owner == Owner::kProgramWithAllocator && !was_waiting) return false;
    owners += owner == Owner::kLibc ? 'c' : 'p';
  }
  if (!was_waiting && owners.starts_with('c') && !owners.starts_with("cp")) return false;

  // libc's frames at the bottom, above _start if there is one, only started the thread.
  if (owners.ends_with("cp")) owners.pop_back();
  const std::size_t called_back = owners.find("pc");
  return called_back == std::string::npos || owners.find('p', called_back + 1) == std::string::npos;
}

}  // namespace utracefs::probes
