#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "fs/fuse/call.h"
#include "fs/fuse/inode_sweeper.h"

namespace utracefs::fs {

/// Answers libfuse's operations on open files. Each that may wait is a job, which keeps its file
/// open until it ends.
class OpenFiles {
 public:
  OpenFiles(Calls& calls, InodeSweeper& sweeper) : calls_(calls), sweeper_(sweeper) {}

  /// `inode` is alive.
  void open(fuse_req_t request, const std::shared_ptr<Inode>& inode, const fuse_file_info& info);
  void read(fuse_req_t request, fuse_ino_t number, std::size_t size, off_t offset,
            fuse_file_info* info);
  void write(fuse_req_t request, fuse_ino_t number, const char* bytes, std::size_t size,
             off_t offset, fuse_file_info* info);
  void poll(fuse_req_t request, fuse_ino_t number, fuse_file_info* info, fuse_pollhandle* poller);
  void flush(fuse_req_t request, fuse_ino_t number, fuse_file_info* info);
  void release(fuse_req_t request, fuse_ino_t number, fuse_file_info* info);

  void close_all() { files_.clear(); }

 private:
  struct OpenFile;
  using Opened = std::shared_ptr<OpenFile>;

  Job<> truncate_and_open(Call& call, Opened file, fuse_file_info info);
  /// Makes the handle, and fills in the answer.
  Result<void> add(const Opened& file, fuse_file_info& info);
  Job<> serve_poll(Call& call, Opened file);
  static Job<> watch(Call& call, Opened file);

  Calls& calls_;
  InodeSweeper& sweeper_;
  std::uint64_t next_number_ = 1;
  std::unordered_map<std::uint64_t, Opened> files_;
};

}  // namespace utracefs::fs
