#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <unordered_map>
#include <vector>

#include "fs/fuse/open_files.h"

namespace utracefs::fs {

/// Answers libfuse's low-level operations from a tree of nodes.
///
/// The kernel is told to look up again, each time, any entry that can go away.
class Adapter {
 public:
  Adapter(Loop& loop, std::unique_ptr<Directory> root)
      : inodes_(std::move(root)), sweeper_(loop, inodes_), calls_(loop), files_(calls_, sweeper_) {}

  /// Their user data is the Adapter.
  static const fuse_lowlevel_ops& operations();
  void connect(fuse_session* session);
  /// The mount has gone, so no more answers can be sent.
  void disconnect();
  /// Fails the requests that wait, and closes the open files. Not for use inside a task.
  void close();
  void sweep_soon() { sweeper_.schedule(); }

 private:
  void lookup(fuse_req_t request, fuse_ino_t parent, const char* name);
  void forget(fuse_req_t request, fuse_ino_t number, std::uint64_t lookups);
  void getattr(fuse_req_t request, fuse_ino_t number, fuse_file_info* info);
  void setattr(fuse_req_t request, fuse_ino_t number, struct stat* wanted, int which,
               fuse_file_info* info);
  void mkdir(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode);
  void rmdir(fuse_req_t request, fuse_ino_t parent, const char* name);
  void opendir(fuse_req_t request, fuse_ino_t number, fuse_file_info* info);
  void readdir(fuse_req_t request, fuse_ino_t number, std::size_t size, off_t offset,
               fuse_file_info* info);
  void releasedir(fuse_req_t request, fuse_ino_t number, fuse_file_info* info);
  void open(fuse_req_t request, fuse_ino_t number, fuse_file_info* info);

  Job<> serve_mkdir(Call& call, std::shared_ptr<Inode> parent, std::string name);
  static Job<> serve_rmdir(Call& call, Directory& parent, std::string name);
  /// Null, and the request is answered, if the inode is dead.
  std::shared_ptr<Inode> live_inode(fuse_req_t request, fuse_ino_t number) const;
  struct stat attributes(const Inode& inode) const;
  fuse_entry_param entry(const Inode& inode) const;

  fuse_session* session_ = nullptr;
  InodeTable inodes_;
  InodeSweeper sweeper_;
  Calls calls_;
  OpenFiles files_;
  std::time_t start_time_ = std::time(nullptr);
  std::uint64_t next_listing_ = 1;
  std::unordered_map<std::uint64_t, std::vector<Directory::Entry>> listings_;
};

}  // namespace utracefs::fs
