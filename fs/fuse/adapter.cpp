#include "fs/fuse/adapter.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <string>

namespace utracefs::fs {
namespace {

constexpr double kCacheForever = 1e9;
/// The kernel splices only from within a file's size.
constexpr off_t kEndlessSize = off_t{1} << 62;
/// This error makes the kernel look the name up again. An inode that was swept gets it, since its
/// group may have come back.
constexpr int kLookAgain = ESTALE;

Adapter& adapter_of(fuse_req_t request) {
  return *static_cast<Adapter*>(fuse_req_userdata(request));
}

/// A member function of the Adapter as a function for libfuse.
template <auto Member>
constexpr auto kOperation = [](fuse_req_t request, auto... arguments) {
  (adapter_of(request).*Member)(request, arguments...);
};

/// The same for a member function of one of its parts.
template <auto Part, auto Member>
constexpr auto kDelegated = [](fuse_req_t request, auto... arguments) {
  (adapter_of(request).*Part.*Member)(request, arguments...);
};

template <int Code>
constexpr auto kRefusal = [](fuse_req_t request, auto...) { fuse_reply_err(request, Code); };

void negotiate(void* /*adapter*/, fuse_conn_info* connection) {
  connection->want = connection->capable & (FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_PARALLEL_DIROPS);
  // Without asynchronous reads and read-ahead, a splice asks for one page and can be interrupted.
  connection->max_readahead = 0;
  // Releases are background requests. Held back, one could arrive after a later open.
  connection->max_background = UINT16_MAX;
}

/// The kernel finds nothing to splice in a file of size 0, and programs that copy with sendfile
/// would take it for empty. A byte stored far out gives it a size until the next stat, so that the
/// splice reaches us and can be refused. No read waits on that page, and the open drops it.
void make_splice_ask(fuse_session* session, fuse_ino_t number) {
  char byte = 0;
  fuse_bufvec data = {};
  data.count = 1;
  data.buf[0].size = 1;
  data.buf[0].mem = &byte;
  fuse_lowlevel_notify_store(session, number, off_t{1} << 40, &data, FUSE_BUF_NO_SPLICE);
}

}  // namespace

const fuse_lowlevel_ops& Adapter::operations() {
  static const fuse_lowlevel_ops kOperations = [] {
    fuse_lowlevel_ops table = {};
    table.init = negotiate;
    table.lookup = kOperation<&Adapter::lookup>;
    table.forget = kOperation<&Adapter::forget>;
    table.getattr = kOperation<&Adapter::getattr>;
    table.setattr = kOperation<&Adapter::setattr>;
    table.mkdir = kOperation<&Adapter::mkdir>;
    table.rmdir = kOperation<&Adapter::rmdir>;
    table.opendir = kOperation<&Adapter::opendir>;
    table.readdir = kOperation<&Adapter::readdir>;
    table.releasedir = kOperation<&Adapter::releasedir>;
    table.open = kOperation<&Adapter::open>;
    table.read = kDelegated<&Adapter::files_, &OpenFiles::read>;
    table.write = kDelegated<&Adapter::files_, &OpenFiles::write>;
    table.poll = kDelegated<&Adapter::files_, &OpenFiles::poll>;
    table.flush = kDelegated<&Adapter::files_, &OpenFiles::flush>;
    table.release = kDelegated<&Adapter::files_, &OpenFiles::release>;
    table.create = kRefusal<EACCES>;
    table.mknod = kRefusal<EPERM>;
    table.unlink = kRefusal<EPERM>;
    table.rename = kRefusal<EPERM>;
    table.link = kRefusal<EPERM>;
    table.symlink = kRefusal<EPERM>;
    table.ioctl = kRefusal<ENOTTY>;
    return table;
  }();
  return kOperations;
}

void Adapter::connect(fuse_session* session) {
  session_ = session;
  sweeper_.connect(fuse_session_fd(session));
}

void Adapter::disconnect() {
  calls_.is_connected = false;
  sweeper_.connect(-1);
}

void Adapter::close() {
  calls_.finish_all();
  files_.close_all();
  disconnect();
}

struct stat Adapter::attributes(const Inode& inode) const {
  struct stat status = {};
  status.st_ino = inode.shown_number();
  status.st_mode = inode.file() == nullptr ? S_IFDIR | 0750 : S_IFREG | inode.file()->mode();
  status.st_nlink = 1;
  status.st_uid = ::getuid();
  status.st_gid = ::getgid();
  status.st_size = inode.is_spliced() ? kEndlessSize : 0;
  status.st_atime = status.st_mtime = status.st_ctime = start_time_;
  return status;
}

fuse_entry_param Adapter::entry(const Inode& inode) const {
  const bool is_permanent =
      inode.parent->directory()->is_permanent(inode.name) && !inode.is_spliced();
  return {inode.number, 0, attributes(inode), kCacheForever, is_permanent ? kCacheForever : 0};
}

std::shared_ptr<Inode> Adapter::live_inode(fuse_req_t request, fuse_ino_t number) const {
  std::shared_ptr<Inode> inode = inodes_.find(number);
  if (inode && inode->alive()) return inode;
  fuse_reply_err(request, inode ? ENOENT : kLookAgain);
  return nullptr;
}

void Adapter::lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const std::shared_ptr<Inode> inode = inodes_.look_up(parent, name, fuse_req_ctx(request)->pid);
  if (!inode) {
    fuse_reply_err(request, ENOENT);
    return;
  }
  const fuse_entry_param found = entry(*inode);
  if (fuse_reply_entry(request, &found) != 0) inodes_.forget(inode->number, 1);
}

void Adapter::forget(fuse_req_t request, fuse_ino_t number, std::uint64_t lookups) {
  inodes_.forget(number, lookups);
  fuse_reply_none(request);
}

void Adapter::getattr(fuse_req_t request, fuse_ino_t number, fuse_file_info* /*info*/) {
  const std::shared_ptr<Inode> inode = inodes_.find(number);
  if (!inode) {
    fuse_reply_err(request, kLookAgain);
    return;
  }
  const struct stat status = attributes(*inode);
  fuse_reply_attr(request, &status, kCacheForever);
}

void Adapter::setattr(fuse_req_t request, fuse_ino_t number, struct stat* /*wanted*/, int which,
                      fuse_file_info* info) {
  if ((which & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)) != 0) {
    fuse_reply_err(request, EPERM);
  } else {
    getattr(request, number, info);
  }
}

void Adapter::mkdir(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t /*mode*/) {
  const std::shared_ptr<Inode> inode = live_inode(request, parent);
  if (!inode) return;
  calls_.start(request, inode, [this, inode, copy = std::string(name)](Call& call) {
    return serve_mkdir(call, inode, copy);
  });
}

Job<> Adapter::serve_mkdir(Call& call, std::shared_ptr<Inode> parent, std::string name) {
  const Result<void> made = co_await parent->directory()->make_directory(call, name);
  const std::shared_ptr<Inode> inode = made ? inodes_.look_up(parent->number, name) : nullptr;
  if (!inode) {
    call.fail(made ? ENOENT : made.error().code);
    co_return;
  }
  const fuse_entry_param found = entry(*inode);
  if (!call.answer(fuse_reply_entry, &found)) inodes_.forget(inode->number, 1);
}

void Adapter::rmdir(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const std::shared_ptr<Inode> inode = inodes_.look_up(parent, name);
  if (!inode) {
    fuse_reply_err(request, ENOENT);
    return;
  }
  inodes_.forget(inode->number, 1);
  Directory& directory = *inode->parent->directory();
  if (directory.is_editable() && inode->open_files != 0) {
    fuse_reply_err(request, EBUSY);
    return;
  }
  calls_.start(request, inode->parent, [&directory, copy = std::string(name)](Call& call) {
    return serve_rmdir(call, directory, copy);
  });
}

Job<> Adapter::serve_rmdir(Call& call, Directory& parent, std::string name) {
  const Result<void> removed = co_await parent.remove_directory(call, name);
  call.finish(removed);
}

void Adapter::opendir(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* info) {
  info->fh = next_listing_++;
  fuse_reply_open(request, info);
}

void Adapter::readdir(fuse_req_t request, fuse_ino_t number, std::size_t size, off_t offset,
                      fuse_file_info* info) {
  std::vector<Directory::Entry>& entries = listings_[info->fh];
  if (offset == 0) {
    const std::shared_ptr<Inode> inode = inodes_.find(number);
    entries = {{".", true}, {"..", true}};
    if (inode && inode->alive()) {
      std::ranges::move(inode->directory()->list(), std::back_inserter(entries));
    }
  }
  std::string reply(size, '\0');
  std::size_t used = 0;
  for (auto index = static_cast<std::size_t>(offset); index < entries.size(); ++index) {
    struct stat status = {};
    status.st_ino = UINT32_MAX;  // unknown; with 0, readdir(3) would skip the entry
    status.st_mode = entries[index].is_directory ? S_IFDIR : S_IFREG;
    const std::size_t length =
        fuse_add_direntry(request, &reply[used], size - used, entries[index].name.c_str(), &status,
                          static_cast<off_t>(index + 1));
    if (length > size - used) break;
    used += length;
  }
  fuse_reply_buf(request, reply.data(), used);
}

void Adapter::releasedir(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* info) {
  listings_.erase(info->fh);
  fuse_reply_err(request, 0);
}

void Adapter::open(fuse_req_t request, fuse_ino_t number, fuse_file_info* info) {
  const std::shared_ptr<Inode> inode = live_inode(request, number);
  if (!inode) return;
  if (inodes_.sends_back(*inode, fuse_req_ctx(request)->pid)) {
    fuse_reply_err(request, kLookAgain);
    return;
  }
  if ((info->flags & O_ACCMODE) == O_RDONLY && !inode->is_spliced())
    make_splice_ask(session_, number);
  files_.open(request, inode, *info);
}

}  // namespace utracefs::fs
