#pragma once

#include <elf.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <initializer_list>

#include "probes/abi/notes.h"
#include "probes/libc/raw_file.h"

namespace utracefs::libc {

/// What a limit must leave beyond the program's own segments, or the agent stays out. Each is
/// several times what the agent takes.
inline constexpr std::uint64_t kLeastAddressRoom = std::uint64_t{96} << 20;
inline constexpr std::uint64_t kLeastDataRoom = std::uint64_t{1} << 20;
inline constexpr std::uint64_t kLeastStack = std::uint64_t{64} << 10;

inline std::uint64_t soft_limit(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  machine::system_call(SYS_prlimit64, 0, resource, nullptr, &limit);
  return limit.rlim_cur;
}

/// Foresees whether glibc's loader will preload a library into what this process is about to exec.
/// It calls no library, so the agent can use it anywhere. A script is judged by its interpreter.
class Program {
 public:
  using Obstacle = agent::Obstacle;

  /// The arguments are those of execveat.
  Program(int directory, const char* path, int flags) : path_(path) {
    for (int depth = 0; depth <= kMaxInterpreters && look_at(directory, flags); ++depth) {
      directory = AT_FDCWD;
      flags = 0;
    }
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// If not, the exec is sure to fail.
  bool may_run() const { return may_run_; }
  /// kUnknownProgram if it cannot be read, or is of another format.
  Obstacle obstacle() const { return obstacle_; }
  /// The file that was judged.
  const char* path() const { return path_; }
  /// With kOtherLibc.
  std::string_view loader() const { return loader_; }

  /// Which of this process's limits leaves too little room for the agent beside the program.
  Obstacle tight_limit() const {
    if (soft_limit(RLIMIT_AS) < size_ + kLeastAddressRoom) return Obstacle::kAddressLimit;
    if (soft_limit(RLIMIT_DATA) < data_size_ + kLeastDataRoom) return Obstacle::kDataLimit;
    return soft_limit(RLIMIT_STACK) < kLeastStack ? Obstacle::kStackLimit : Obstacle::kNone;
  }

 private:
  /// How deep Linux follows scripts that interpret scripts, and how much it reads of each.
  static constexpr int kMaxInterpreters = 5;
  static constexpr std::size_t kMaxFirstLine = 256;

  static bool is_glibc_loader(std::string_view path) {
    const std::string_view name = file_name(path);
    for (const std::string_view start : {"ld-linux", "ld-2.", "ld-lsb", "ld.so"}) {
      if (name.starts_with(start)) return true;
    }
    return false;
  }

  /// The loader ignores LD_PRELOAD in a program whose effective ids are not its real ones.
  static bool gains_privilege(const struct stat& status, int file) {
    using machine::system_call;
    uid_t uid[3] = {};
    gid_t gid[3] = {};
    system_call(SYS_getresuid, &uid[0], &uid[1], &uid[2]);
    system_call(SYS_getresgid, &gid[0], &gid[1], &gid[2]);
    if (uid[0] != uid[1] || gid[0] != gid[1]) return true;
    constexpr mode_t kSetGroup = S_ISGID | S_IXGRP;
    const bool sets_id = ((status.st_mode & S_ISUID) != 0 && status.st_uid != uid[0]) ||
                         ((status.st_mode & kSetGroup) == kSetGroup && status.st_gid != gid[0]);
    const bool has_capabilities =
        uid[0] != 0 && system_call(SYS_fgetxattr, file, "security.capability", nullptr, 0) > 0;
    if (!has_capabilities && (!sets_id || system_call(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1)) {
      return false;
    }
    struct statfs filesystem{};
    system_call(SYS_fstatfs, file, &filesystem);
    return (filesystem.f_flags & ST_NOSUID) == 0;
  }

  /// Returns whether `path_` has become that of an interpreter.
  bool look_at(int directory, int flags) {
    struct stat status{};
    may_run_ = machine::system_call(SYS_newfstatat, directory, path_, &status, flags) == 0 &&
               S_ISREG(status.st_mode) && (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
    if (!may_run_) return false;
    // The descriptor itself may have been opened with O_PATH.
    char again[32];
    if (path_[0] == '\0')
      TextBuilder(again) << "/proc/self/fd/" << static_cast<std::uint32_t>(directory);
    const RawFd opened(machine::system_call(SYS_openat, directory, path_[0] == '\0' ? again : path_,
                                            O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    file_ = opened.get() < 0 && path_[0] == '\0' ? directory : opened.get();
    window_size_ = 0;
    std::string_view line = read(0, kMaxFirstLine);
    if (!line.starts_with("#!")) {
      obstacle_ = gains_privilege(status, file_) ? Obstacle::kPrivileged : judge_binary();
      return false;
    }
    line.remove_prefix(2);
    while (line.starts_with(' ') || line.starts_with('\t')) line.remove_prefix(1);
    TextBuilder(interpreter_) << take_item(line, {" \t\n\0", 4});
    path_ = interpreter_;
    return true;
  }

  Obstacle judge_binary() {
    Elf64_Ehdr header;
    if (!read(0, SELFMAG).starts_with(ELFMAG) || !load(0, header)) return Obstacle::kUnknownProgram;
    if (header.e_ident[EI_CLASS] != ELFCLASS64) return Obstacle::k32Bit;
    if (header.e_machine != EM_X86_64) return Obstacle::kOtherProcessor;
    std::uint64_t loader_at = 0;
    Elf64_Phdr segment;
    for (std::size_t i = 0; i < header.e_phnum; ++i) {
      if (!load(header.e_phoff + i * sizeof segment, segment)) return Obstacle::kUnknownProgram;
      if (segment.p_type == PT_INTERP) loader_at = segment.p_offset;
      if (segment.p_type != PT_LOAD) continue;
      size_ += segment.p_memsz;
      if ((segment.p_flags & PF_W) != 0) data_size_ += segment.p_memsz;
    }
    if (loader_at == 0) return is_glibc_loader(path_) ? Obstacle::kNone : Obstacle::kStatic;
    std::string_view text = read(loader_at, kMaxFirstLine);
    loader_ = take_item(text, {"\0", 1});
    return is_glibc_loader(loader_) ? Obstacle::kNone : Obstacle::kOtherLibc;
  }

  /// Up to `size` bytes, valid until the next read. One system call serves a usual program.
  std::string_view read(std::uint64_t offset, std::size_t size) {
    if (offset < window_at_ || size > window_size_ || offset - window_at_ > window_size_ - size) {
      const long got = machine::system_call(SYS_pread64, file_, window_, sizeof window_, offset);
      window_at_ = offset;
      window_size_ = got > 0 ? static_cast<std::size_t>(got) : 0;
    }
    return {window_ + (offset - window_at_), size < window_size_ ? size : window_size_};
  }

  template <typename T>
  bool load(std::uint64_t offset, T& value) {
    const std::string_view bytes = read(offset, sizeof value);
    machine::copy_bytes(&value, bytes.data(), bytes.size());
    return bytes.size() == sizeof value;
  }

  const char* path_;
  bool may_run_ = false;
  Obstacle obstacle_ = Obstacle::kUnknownProgram;
  std::string_view loader_;
  std::uint64_t size_ = 0;
  std::uint64_t data_size_ = 0;
  int file_ = -1;
  std::uint64_t window_at_ = 0;
  std::size_t window_size_ = 0;
  char window_[1280];
  char interpreter_[kMaxFirstLine];
};

}  // namespace utracefs::libc
