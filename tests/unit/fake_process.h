#pragma once

#include <fcntl.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <link.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include <csignal>

#include "probes/engine/process/process.h"
#include "probes/engine/process/shared_memory.h"

namespace utracefs::probes {

/// A process in which nothing runs: its memory and its map are files, in which a test plays the
/// loader and the agent. An idle child lends it a pid.
class FakeProcess {
 public:
  static constexpr RemoteAddress kInfo{0x1000};

  FakeProcess() {
    EXPECT_EQ(ftruncate(memory_.get(), kSize), 0);
    std::string name = "sleep";
    std::string seconds = "100";
    char* const arguments[] = {name.data(), seconds.data(), nullptr};
    EXPECT_EQ(posix_spawnp(&pid_, arguments[0], nullptr, nullptr, arguments, environ), 0);
    agent::AgentInfo info{};
    info.gate = 0x3000;
    info.loader_debug = kDebug;
    info.raised_counters = 0x100000;
    info.arena_count = 1;
    info.arenas[0] = {0x200000, 0x10000};
    put(kInfo.value, info);
  }
  FakeProcess(const FakeProcess&) = delete;
  FakeProcess& operator=(const FakeProcess&) = delete;
  ~FakeProcess() {
    exit();
    waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }
  const std::shared_ptr<SharedMemory>& shared() const { return shared_; }

  Process open() const {
    return *Process::of(pid_, kInfo,
                        {UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0))),
                         UniqueFd(dup(memory_.get())), UniqueFd(dup(maps_.get())), ""});
  }

  /// The file's code must lie at the addresses that are its offsets.
  void load(const std::string& path, std::uint64_t bias) {
    const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    copy(file.get(), bias);
    loaded_.emplace_back(path, bias);
    publish();
  }

  void unload_last() {
    loaded_.pop_back();
    ++shared_->data().loader.unloads;
    publish();
  }

  /// What free() does to an entry of the loader's list.
  void spoil_last_entry() const {
    put(kList + (loaded_.size() - 1) * sizeof(link_map) + offsetof(link_map, l_addr), 0UL);
  }

  void become_fork_of(const FakeProcess& parent) {
    copy(parent.memory_.get(), 0);
    loaded_ = parent.loaded_;
    publish();
    shared_->data().loader.serial = 0;
  }

  /// Its one thread goes into a handler, or comes out.
  void step_handler() const {
    agent::Data& data = shared_->data();
    data.slots_used = 1;
    data.owners[0] = agent::Owner::of(1 << 20, pid_);
    ++data.slots[0].sequence;
  }

  void exit() const {
    EXPECT_EQ(ftruncate(memory_.get(), 0), 0);
    kill(pid_, SIGKILL);
  }

  template <typename T>
  T get(std::uint64_t address) const {
    T value{};
    EXPECT_EQ(pread(memory_.get(), &value, sizeof value, static_cast<off_t>(address)),
              sizeof value);
    return value;
  }
  template <typename T>
  void put(std::uint64_t address, const T& value) const {
    EXPECT_EQ(pwrite(memory_.get(), &value, sizeof value, static_cast<off_t>(address)),
              sizeof value);
  }

 private:
  static constexpr off_t kSize = 0x800000;
  static constexpr std::uint64_t kDebug = 0x4000;
  static constexpr std::uint64_t kList = 0x5000;

  void copy(int from, std::uint64_t to) const {
    std::vector<char> bytes(kSize);
    const ssize_t size = pread(from, bytes.data(), bytes.size(), 0);
    EXPECT_EQ(pwrite(memory_.get(), bytes.data(), size, static_cast<off_t>(to)), size);
  }

  void publish() const {
    std::string maps = "0-1000 ---p 0 00:00 0\n";
    r_debug debug{};
    debug.r_map = std::bit_cast<link_map*>(loaded_.empty() ? 0 : kList);
    put(kDebug, debug);
    for (std::size_t i = 0; i < loaded_.size(); ++i) {
      const auto& [path, bias] = loaded_[i];
      link_map entry{};
      entry.l_addr = bias;
      entry.l_ld = std::bit_cast<ElfW(Dyn)*>(bias);
      const std::uint64_t address = kList + i * sizeof entry;
      entry.l_next = std::bit_cast<link_map*>(i + 1 < loaded_.size() ? address + sizeof entry : 0);
      put(address, entry);
      struct stat file{};
      EXPECT_EQ(stat(path.c_str(), &file), 0);
      maps += fmt::format("{:x}-{:x} r-xp 0 {:x}:{:x} {} {}\n", bias, bias + 0x10000,
                          major(file.st_dev), minor(file.st_dev), file.st_ino, path);
    }
    EXPECT_EQ(ftruncate(maps_.get(), 0), 0);
    EXPECT_EQ(pwrite(maps_.get(), maps.data(), maps.size(), 0), maps.size());
    ++shared_->data().loader.serial;
  }

  pid_t pid_ = 0;
  UniqueFd memory_{memfd_create("memory", MFD_CLOEXEC)};
  UniqueFd maps_{memfd_create("maps", MFD_CLOEXEC)};
  std::shared_ptr<SharedMemory> shared_ = *SharedMemory::create({agent::Geometry::kMaxShrink});
  std::vector<std::pair<std::string, std::uint64_t>> loaded_;
};

}  // namespace utracefs::probes
