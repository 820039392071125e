#include "probes/ptrace/agent_loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/client.h"
#include "probes/ptrace/seccomp.h"

namespace utracefs::probes {
namespace {

enum DescriptorSlot : std::uint8_t { kAgentsSocketSlot, kEnginesSocketSlot, kAgentFileSlot };

bool sees_same_file(pid_t tid, const std::string& path) {
  struct stat ours{};
  struct stat theirs{};
  return path.starts_with('/') && ::stat(path.c_str(), &ours) == 0 &&
         ::stat((task_path(tid, "root") + path).c_str(), &theirs) == 0 &&
         FileId{ours.st_dev, ours.st_ino} == FileId{theirs.st_dev, theirs.st_ino};
}

}  // namespace

Result<void> AgentLoader::check_allowed(const Tracee& tracee, std::uint64_t trusted_filters) {
  static constexpr NamedCall kCalls[] = {
      {SYS_brk, "brk"},
      {SYS_close, "close"},
      {SYS_fstat, "fstat"},
      {SYS_futex, "futex"},
      {SYS_getpid, "getpid"},
      {SYS_gettid, "gettid"},
      {SYS_madvise, "madvise"},
      {SYS_membarrier, "membarrier"},
      {SYS_prlimit64, "prlimit64"},
      {SYS_tgkill, "tgkill"},
      {SYS_memfd_create, "memfd_create"},
      {SYS_mmap, "mmap"},
      {SYS_mprotect, "mprotect"},
      {SYS_munmap, "munmap"},
      {SYS_newfstatat, "newfstatat"},
      {SYS_openat, "openat"},
      {SYS_ppoll, "ppoll"},
      {SYS_prctl, "prctl"},
      {SYS_pread64, "pread64"},
      {SYS_read, "read"},
      {SYS_recvmsg, "recvmsg"},
      {SYS_sendmsg, "sendmsg"},
      {SYS_setsockopt, "setsockopt"},
      {SYS_socketpair, "socketpair"},
  };
  return check_seccomp(tracee, kCalls, trusted_filters);
}

Result<void> AgentLoader::prepare() {
  UTRACEFS_TRY(thread_.use_private_stack());
  const auto errno_address = thread_.call(glibc_.errno_location);
  UTRACEFS_TRY(errno_address);
  return thread_.preserve_errno({*errno_address});
}

std::optional<RemoteAddress> AgentLoader::find_agent() const {
  return find_in_agent(read_memory_map(thread_.tid()), thread_.memory(), "utracefs_agent_attach");
}

/// dlopen must never wait for this lock. Its holder may be a library's constructor, which may need
/// a lock of the program's that the borrowed thread holds.
Result<void> AgentLoader::lock_loader() {
  if (glibc_.try_lock.value == 0) return {};
  for (Patience patience(std::chrono::milliseconds(5)); patience.wait();) {
    const auto taken = thread_.try_lock(glibc_.locks.of_dlopen(), glibc_.try_lock, glibc_.unlock);
    UTRACEFS_TRY(taken);
    if (*taken) return {};
  }
  return Error{EBUSY, "found no safe moment: another thread stays inside the loader",
               Cause::kTryAgain};
}

Result<void> AgentLoader::load_alone(const std::string& agent_path, Bystanders& bystanders) {
  UTRACEFS_TRY(bystanders.hold());
  if (!glibc_.locks.others_are_free(thread_.memory())) {
    return Error{EBUSY, "found no safe moment: another thread stays inside the loader",
                 Cause::kTryAgain};
  }
  // One of them may have been held with a lock of the allocator's after all.
  thread_.tell_of_waits([&](bool waits) {
    if (waits) {
      bystanders.release();
    } else {
      static_cast<void>(bystanders.hold());  // a dlopen cannot be given up
    }
  });
  // A file that the process can see may still be one that it may not read or execute.
  if (sees_same_file(thread_.tid(), agent_path) && dlopen(agent_path)) return {};
  return load_from_memory(agent_path);
}

Result<RemoteAddress> AgentLoader::load(const std::string& agent_path, Bystanders& bystanders) {
  if (const auto agent = find_agent()) return *agent;
  UTRACEFS_TRY(lock_loader());
  const Result<void> loaded = load_alone(agent_path, bystanders);
  thread_.tell_of_waits(nullptr);
  bystanders.release();
  UTRACEFS_TRY(loaded);
  UTRACEFS_TRY(thread_.unlock());
  const auto agent = find_agent();
  if (!agent) return Error{ENOEXEC, printable(agent_path) + " is not the utracefs agent"};
  return *agent;
}

Result<void> AgentLoader::load_from_memory(const std::string& agent_path) {
  const auto content = read_file(agent_path);
  UTRACEFS_TRY(content);
  const auto name = thread_.push(kAgentFileName);
  UTRACEFS_TRY(name);
  const auto made = thread_.system_call({SYS_memfd_create, {name->value, MFD_CLOEXEC}},
                                        "the process cannot make a memfd");
  UTRACEFS_TRY(made);
  const int fd = static_cast<int>(*made);
  const RemoteMemory& memory = thread_.memory();
  UTRACEFS_TRY(memory.store(thread_.descriptor_slot(kAgentFileSlot), fd));
  const auto file = copy_descriptor(fd);
  UTRACEFS_TRY(file);
  if (::pwrite(file->get(), content->data(), content->size(), 0) !=
      static_cast<ssize_t>(content->size())) {
    return os_error("cannot copy the agent to the process");
  }

  // There may be no /proc to name the memfd by. So let the loader fail to open a name that no file
  // has, and give it the descriptor as the result.
  const std::string alias = std::string("/dev/null/") + kAgentFileName;
  bool handed_over = false;
  return dlopen(alias, [&](ThreadState& state) {
    const SystemCall call = state.call();
    if (handed_over || call.number != SYS_openat || state.result() >= 0 ||
        memory.load_string({call.arguments[1]}, alias.size() + 1) != alias) {
      return;
    }
    handed_over = static_cast<bool>(memory.store(thread_.descriptor_slot(kAgentFileSlot), -1));
    if (handed_over) state.set_result(fd);
  });
}

Result<void> AgentLoader::dlopen(const std::string& name,
                                 const BorrowedThread::Observer& observer) {
  const auto path = thread_.push(name);
  UTRACEFS_TRY(path);
  const auto handle = thread_.call(glibc_.dlopen, path->value,
                                   RTLD_NOW | RTLD_NODELETE | glibc_.dlopen_flags, observer);
  UTRACEFS_TRY(handle);
  if (*handle != 0) return {};
  if (glibc_.dlerror.value == 0) return Error{ELIBACC, "the process cannot load the agent"};
  // This also takes the message, which the program's next dlerror would otherwise get.
  const auto message = thread_.call(glibc_.dlerror);
  UTRACEFS_TRY(message);
  return Error{ELIBACC, "the process cannot load the agent: " +
                            printable(thread_.memory().load_string({*message}, 512))};
}

Result<UniqueFd> AgentLoader::copy_descriptor(int fd) const {
  // Naming the thread takes Linux 6.9. Naming the process fails once its first thread has exited.
  constexpr int kPidfdThread = O_EXCL;
  UniqueFd owner(static_cast<int>(::syscall(SYS_pidfd_open, thread_.tid(), kPidfdThread)));
  if (!owner) owner.reset(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
  if (!owner) return os_error("pidfd_open");
  UniqueFd copy(static_cast<int>(::syscall(SYS_pidfd_getfd, owner.get(), fd, 0)));
  if (!copy) return os_error("cannot take a descriptor from the process (pidfd_getfd)");
  return copy;
}

Result<void> AgentLoader::start(RemoteAddress attach, const std::string& address,
                                const std::function<Result<void>(UniqueFd)>& deliver) {
  const RemoteMemory& memory = thread_.memory();
  const RemoteAddress slots = thread_.descriptor_slot(kAgentsSocketSlot);
  UTRACEFS_TRY(thread_.system_call(
      {SYS_socketpair, {AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, slots.value}},
      "the process cannot make a socket"));
  const auto pair = memory.load<std::array<int, 2>>(slots);
  UTRACEFS_TRY(pair);
  auto engines_end = copy_descriptor((*pair)[kEnginesSocketSlot]);
  UTRACEFS_TRY(engines_end);
  // With its own copy closed, the agent notices at once if the engine hangs up.
  UTRACEFS_TRY(thread_.close_descriptor(kEnginesSocketSlot));
  const auto remote_address = thread_.push(address);
  UTRACEFS_TRY(remote_address);
  UTRACEFS_TRY(deliver(*std::move(engines_end)));

  UTRACEFS_TRY(memory.store(slots, -1));
  const auto answer = thread_.call(attach, (*pair)[kAgentsSocketSlot], remote_address->value);
  UTRACEFS_TRY(answer);
  const int code = static_cast<int>(*answer);
  if (code == EAGAIN) return Error{EBUSY, "the process is always inside a probe", Cause::kTryAgain};
  if (code == EEXIST) return Error{EEXIST, "the process is already traced"};
  if (code != 0) return os_error("the agent could not join the daemon", code);
  return {};
}

}  // namespace utracefs::probes
