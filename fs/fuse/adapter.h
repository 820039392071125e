#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fs/fuse/inode_table.h"
#include "fs/fuse/request.h"

namespace utracefs::fs {

/// Answers libfuse's low-level operations from a tree of nodes.
///
/// It never asks the kernel to invalidate anything: an entry that can go away is not cached.
class Adapter {
 public:
  Adapter(Loop& loop, std::unique_ptr<Directory> root) : loop_(loop), inodes_(std::move(root)) {}

  /// Their user data is the Adapter.
  static const fuse_lowlevel_ops& operations();
  void connect(std::shared_ptr<Connection> connection) { connection_ = std::move(connection); }
  /// Call it after each request. libfuse reports interrupts at moments when none may be answered.
  void deliver_interrupts();
  /// Closes the open files, which fails their parked reads.
  void close_files() { files_.clear(); }

 private:
  /// Keeps the directories above it from being removed.
  struct OpenFile {
    explicit OpenFile(std::shared_ptr<Inode> opened);
    ~OpenFile();
    OpenFile(const OpenFile&) = delete;
    OpenFile& operator=(const OpenFile&) = delete;

    std::shared_ptr<Inode> inode;
    std::unique_ptr<Handle> handle;
  };
  class Read;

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
  void read(fuse_req_t request, fuse_ino_t number, std::size_t size, off_t offset,
            fuse_file_info* info);
  void write(fuse_req_t request, fuse_ino_t number, const char* bytes, std::size_t size,
             off_t offset, fuse_file_info* info);
  void poll(fuse_req_t request, fuse_ino_t number, fuse_file_info* info, fuse_pollhandle* poller);
  void flush(fuse_req_t request, fuse_ino_t number, fuse_file_info* info);
  void release(fuse_req_t request, fuse_ino_t number, fuse_file_info* info);

  struct stat attributes(const Inode& inode) const;
  /// Null if what the file stood for is gone.
  Handle* live_handle(const fuse_file_info& info) const;
  /// Interrupts are ignored for it: a pause of a target that waits here would look like one.
  std::shared_ptr<ParkedRequest> park(fuse_req_t request) const;

  Loop& loop_;
  std::shared_ptr<Connection> connection_;
  InodeTable inodes_;
  std::time_t start_time_ = std::time(nullptr);
  std::uint64_t next_handle_ = 1;
  std::unordered_map<std::uint64_t, std::shared_ptr<OpenFile>> files_;
  std::unordered_map<std::uint64_t, std::vector<Directory::Entry>> listings_;
  std::vector<std::pair<Handle*, const ReadRequest*>> interrupted_;
};

}  // namespace utracefs::fs
