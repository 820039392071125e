#include "probes/engine/process/process.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstring>

#include "probes/abi/layout.h"
#include "probes/base/task.h"
#include "probes/base/text.h"

namespace utracefs::probes {
namespace {

pid_t last_id_in(std::string_view field) {
  field.remove_prefix(field.find_last_of(" \t") + 1);
  pid_t id = 0;
  std::from_chars(field.data(), field.data() + field.size(), id);
  return id;
}

std::string live_directory(pid_t pid) {
  const auto has_memory = [](const std::string& directory) {
    char byte = 0;
    return readlink((directory + "/exe").c_str(), &byte, 1) >= 0 || errno != ENOENT;
  };
  std::string own = fmt::format("/proc/{}", pid);
  if (has_memory(own)) return own;
  for (const pid_t tid : list_threads(pid)) {
    if (std::string other = fmt::format("/proc/{}", tid); has_memory(other)) return other;
  }
  return own;
}

bool is_memory_file(int fd) {
  struct statfs filesystem{};
  char path[256];
  const ssize_t size = readlink(fmt::format("/proc/self/fd/{}", fd).c_str(), path, sizeof path);
  return size > 0 && std::string_view(path, size).ends_with("/mem") &&
         fstatfs(fd, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC;
}

/// A caller could exec a setuid program and have us patch that.
bool gained_privileges(const std::string& directory) {
  const auto vector = read_file(directory + "/auxv");
  for (std::size_t at = 0; vector && at + sizeof(Elf64_auxv_t) <= vector->size();
       at += sizeof(Elf64_auxv_t)) {
    Elf64_auxv_t entry;
    std::memcpy(&entry, vector->data() + at, sizeof entry);
    if (entry.a_type == AT_SECURE) return entry.a_un.a_val != 0;
  }
  return false;
}

}  // namespace

Result<Process> Process::open(pid_t pid, RemoteAddress agent_info, UniqueFd memory) {
  UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd) return os_error("pidfd_open");
  const std::string directory = live_directory(pid);
  if (!memory || !is_memory_file(memory.get())) {
    memory.reset(::open((directory + "/mem").c_str(), O_RDWR | O_CLOEXEC));
    if (!memory) return os_error(directory + "/mem");
    if (gained_privileges(directory)) return Error{EPERM, "it is a setuid program"};
  }
  UniqueFd maps(::open((directory + "/maps").c_str(), O_RDONLY | O_CLOEXEC));
  if (!maps) return os_error(directory + "/maps");
  auto status = read_file(directory + "/status");
  if (!status) return status.error();
  return of(pid, agent_info,
            {std::move(pidfd), std::move(memory), std::move(maps), *std::move(status)});
}

Result<Process> Process::of(pid_t pid, RemoteAddress agent_info, Files files) {
  Process process(pid, std::move(files.pidfd), RemoteMemory(std::move(files.memory)), agent_info);
  process.maps_ = std::move(files.maps);
  process.status_ = std::move(files.status);
  const auto info = process.read_agent_info();
  UTRACEFS_TRY(info);
  process.first_edition_ = info->edition;
  return process;
}

bool Process::is_running() const {
  const auto byte = memory_.load<char>(agent_info_);
  return byte || byte.error().code != ESRCH;
}

bool Process::has_exited() const {
  pollfd request{pidfd_.get(), POLLIN, 0};
  return poll(&request, 1, 0) > 0;
}

pid_t Process::parent() const { return last_id_in(status_field(status_, "PPid")); }

std::string Process::first_name() const {
  // The status has it with some characters escaped.
  constexpr std::string_view kField = "Name:\t";
  const std::string_view line = std::string_view(status_).substr(0, status_.find('\n'));
  return line.starts_with(kField) && line.find('\\') == std::string_view::npos
             ? std::string(line.substr(kField.size()))
             : ThreadIds(pid_, false).name_of(pid_);
}

bool Process::in_own_pid_namespace() const {
  return status_field(status_, "NSpid").find_first_of(" \t") != std::string_view::npos;
}

std::string Process::directory() const { return live_directory(pid_); }

Result<std::vector<MapEntry>> Process::read_map() {
  auto text = read_file(maps_.get());
  if (!text) {
    // The thread whose file it was has exited.
    maps_.reset(::open((directory() + "/maps").c_str(), O_RDONLY | O_CLOEXEC));
    text = read_file(maps_.get());
  }
  if (!text || text->empty() || !is_running()) return Error{ESRCH, "the process has gone"};
  std::vector<MapEntry> map = parse_memory_map(*text);
  code_mappings_.clear();
  for (const MapEntry& entry : map) {
    // The agent may have made it writable already. A segment that always is takes no probes.
    if (entry.readable && entry.executable && !entry.shared) {
      code_mappings_.push_back(entry.range);
    }
  }
  return map;
}

std::optional<Range<RemoteAddress>> Process::code_mapping(RemoteAddress address) const {
  const auto found = std::ranges::find_if(
      code_mappings_, [address](Range<RemoteAddress> range) { return range.contains(address); });
  return found != code_mappings_.end() ? std::optional(*found) : std::nullopt;
}

Result<agent::AgentInfo> Process::read_agent_info() const {
  auto info = memory_.load<agent::AgentInfo>(agent_info_);
  if (!info) return info;
  info->arena_count = std::min(info->arena_count, agent::AgentInfo::kMaxArenas);
  info->ifunc_count = std::min(info->ifunc_count, agent::AgentInfo::kMaxIfuncs);
  info->run_name[sizeof info->run_name - 1] = '\0';
  return info;
}

void Process::set_edition(std::uint64_t edition) const {
  static_cast<void>(memory_.store(agent_info_ + offsetof(agent::AgentInfo, edition), edition));
}

Process::Stage Process::begin_writing() const {
  set_edition(agent::AgentInfo::kBeingWritten);
  std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the agent's ~Handshake
  const auto info = memory_.load<agent::AgentInfo>(agent_info_);
  if (info && info->owed.count != 0) return Stage::kPatchingItself;
  return info && info->starting != 0 ? Stage::kWaiting : Stage::kRunning;
}

RemoteAddress Process::open_code() const {
  const auto address =
      memory_.load<RemoteAddress>(agent_info_ + offsetof(agent::AgentInfo, open_code));
  return address ? *address : RemoteAddress();
}

Result<void> Process::set_owed(agent::AgentInfo::Jumps jumps) const {
  return memory_.store(agent_info_ + offsetof(agent::AgentInfo, owed), jumps);
}

bool Process::close_gate() const {
  const auto info = read_agent_info();
  if (!info) return false;
  static_cast<void>(
      memory_.store(agent_info_ + offsetof(agent::AgentInfo, detached), std::uint32_t{1}));
  static_cast<void>(memory_.store(RemoteAddress{info->gate}, agent::kGateClosed));
  return true;
}

pid_t ThreadIds::ours_of_child(pid_t theirs) const {
  const std::vector<pid_t> children = list_children(pid_);
  const auto found = std::find_if(children.rbegin(), children.rend(), [theirs](pid_t child) {
    return last_id_in(status_field(read_task_file(child, "status"), "NSpid")) ==
           (theirs & ~agent::Owner::kOtherProcess);
  });
  return found != children.rend() ? *found : 0;
}

pid_t ThreadIds::ours(pid_t theirs) {
  if (!translate_) return theirs & ~agent::Owner::kOtherProcess;
  if ((theirs & agent::Owner::kOtherProcess) != 0) return ours_of_child(theirs);
  if (const auto found = known_.find(theirs); found != known_.end()) {
    if (tgkill(pid_, found->second, 0) == 0 || errno != ESRCH) return found->second;
  }
  std::unordered_map<pid_t, pid_t> by_our_id;
  for (const auto& [their_id, our_id] : known_) by_our_id[our_id] = their_id;
  const auto before = std::exchange(known_, {});
  for (const pid_t tid : list_threads(pid_)) {
    if (const auto found = by_our_id.find(tid); found != by_our_id.end()) {
      known_[found->second] = tid;
    } else if (const auto status = read_file(fmt::format("/proc/{}/task/{}/status", pid_, tid))) {
      known_[last_id_in(status_field(*status, "NSpid"))] = tid;
    }
  }
  if (known_.contains(theirs)) return known_[theirs];
  return before.contains(theirs) ? before.at(theirs) : 0;
}

bool ThreadIds::is_alive(pid_t theirs) {
  const pid_t tid = ours(theirs);
  if ((theirs & agent::Owner::kOtherProcess) == 0) {
    return tid > 0 && (tgkill(pid_, tid, 0) == 0 || errno != ESRCH);
  }
  // One that is no child of the target's cannot be found in another pid namespace, yet may live.
  return tid == 0 || (kill(tid, 0) == 0 || errno != ESRCH);
}

std::string ThreadIds::name_of(pid_t ours) const {
  const auto name = read_file(fmt::format("/proc/{}/task/{}/comm", pid_, ours));
  return name && !name->empty() ? name->substr(0, std::min<std::size_t>(name->size() - 1, 15)) : "";
}

}  // namespace utracefs::probes
