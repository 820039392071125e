#include "fs/fuse/adapter.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <string>

namespace utracefs::fs {
namespace {

constexpr double kCacheForever = 1e9;
/// The kernel splices only from within a file's size.
constexpr off_t kEndlessSize = off_t{1} << 62;

/// A member function of the Adapter as a function for libfuse.
template <auto Member>
constexpr auto kOperation = [](fuse_req_t request, auto... arguments) {
  (static_cast<Adapter*>(fuse_req_userdata(request))->*Member)(request, arguments...);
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

class Adapter::Read final : public ReadRequest {
 public:
  Read(Adapter& adapter, Handle& handle, fuse_req_t request)
      : adapter_(adapter), handle_(handle), request_(adapter.connection_, request, EINTR) {
    fuse_req_interrupt_func(request, on_interrupt, this);
  }

  void reply(std::string_view bytes) override {
    request_.answer(fuse_reply_buf, bytes.data(), bytes.size());
  }
  void fail(int code) override { request_.fail(code); }

 private:
  static void on_interrupt(fuse_req_t /*request*/, void* self) {
    auto* read = static_cast<Read*>(self);
    read->adapter_.interrupted_.emplace_back(&read->handle_, read);
  }

  Adapter& adapter_;
  Handle& handle_;
  ParkedRequest request_;
};

Adapter::OpenFile::OpenFile(std::shared_ptr<Inode> opened) : inode(std::move(opened)) {
  for (Inode* at = inode.get(); at != nullptr; at = at->parent.get()) ++at->open_files;
}

Adapter::OpenFile::~OpenFile() {
  for (Inode* at = inode.get(); at != nullptr; at = at->parent.get()) --at->open_files;
}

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
    table.read = kOperation<&Adapter::read>;
    table.write = kOperation<&Adapter::write>;
    table.poll = kOperation<&Adapter::poll>;
    table.flush = kOperation<&Adapter::flush>;
    table.release = kOperation<&Adapter::release>;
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

void Adapter::deliver_interrupts() {
  for (const auto& [handle, read] : std::exchange(interrupted_, {})) handle->interrupt(read);
}

struct stat Adapter::attributes(const Inode& inode) const {
  struct stat status = {};
  status.st_ino = inode.number;
  status.st_mode = inode.file() == nullptr ? S_IFDIR | 0750 : S_IFREG | inode.file()->mode();
  status.st_nlink = 1;
  status.st_uid = ::getuid();
  status.st_gid = ::getgid();
  status.st_size = inode.is_private() ? kEndlessSize : 0;
  status.st_atime = status.st_mtime = status.st_ctime = start_time_;
  return status;
}

Handle* Adapter::live_handle(const fuse_file_info& info) const {
  const OpenFile& file = *files_.at(info.fh);
  return file.inode->alive() ? file.handle.get() : nullptr;
}

std::shared_ptr<ParkedRequest> Adapter::park(fuse_req_t request) const {
  return std::make_shared<ParkedRequest>(connection_, request, EIO);
}

void Adapter::lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const std::shared_ptr<Inode> inode = inodes_.look_up(parent, name);
  if (!inode) {
    fuse_reply_err(request, ENOENT);
    return;
  }
  const bool is_permanent = inode->parent->directory()->is_permanent(name) && !inode->is_private();
  const fuse_entry_param entry = {inode->number, 0, attributes(*inode), kCacheForever,
                                  is_permanent ? kCacheForever : 0};
  if (fuse_reply_entry(request, &entry) != 0) inodes_.forget(inode->number, 1);
}

void Adapter::forget(fuse_req_t request, fuse_ino_t number, std::uint64_t lookups) {
  inodes_.forget(number, lookups);
  fuse_reply_none(request);
}

void Adapter::getattr(fuse_req_t request, fuse_ino_t number, fuse_file_info* /*info*/) {
  const struct stat status = attributes(*inodes_.at(number));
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
  const Inode& inode = *inodes_.at(parent);
  const Result<void> made =
      inode.alive() ? inode.directory()->make_directory(name) : Error{ENOENT, {}};
  if (made) {
    lookup(request, parent, name);
  } else {
    fuse_reply_err(request, made.error().code);
  }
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
  directory.remove_directory(
      name, [parked = park(request)](const auto& result) { parked->finish(result); });
}

void Adapter::opendir(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* info) {
  info->fh = next_handle_++;
  fuse_reply_open(request, info);
}

void Adapter::readdir(fuse_req_t request, fuse_ino_t number, std::size_t size, off_t offset,
                      fuse_file_info* info) {
  std::vector<Directory::Entry>& entries = listings_[info->fh];
  if (const Inode& inode = *inodes_.at(number); offset == 0) {
    entries = {{".", true}, {"..", true}};
    if (inode.alive()) std::ranges::move(inode.directory()->list(), std::back_inserter(entries));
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
  const std::shared_ptr<Inode> inode = inodes_.at(number);
  if (!inode->alive()) {
    fuse_reply_err(request, ENOENT);
    return;
  }
  if ((info->flags & O_ACCMODE) == O_RDONLY && !inode->is_private()) {
    make_splice_ask(connection_->get(), number);
  }
  fuse_file_info reply = *info;
  reply.fh = next_handle_++;
  reply.direct_io = 1;
  reply.nonseekable = inode->file()->access() == File::Access::kStream ? 1 : 0;
  auto file = std::make_shared<OpenFile>(inode);
  inode->file()->open(info->flags, [this, file, reply, parked = park(request)](
                                       Result<std::unique_ptr<Handle>> handle) mutable {
    if (!handle) {
      parked->fail(handle.error().code);
      return;
    }
    file->handle = *std::move(handle);
    reply.noflush = file->handle->needs_flush() ? 0 : 1;
    if (parked->answer(fuse_reply_open, &reply)) files_.emplace(reply.fh, std::move(file));
  });
}

void Adapter::read(fuse_req_t request, fuse_ino_t /*number*/, std::size_t size, off_t offset,
                   fuse_file_info* info) {
  Handle* handle = live_handle(*info);
  if (handle == nullptr) {
    fuse_reply_err(request, ENODEV);
    return;
  }
  // A direct read names its caller's lock owner, and one for the page cache has none.
  const bool for_splice = info->lock_owner == 0;
  if (for_splice && !files_.at(info->fh)->inode->is_private()) {
    fuse_reply_err(request, EINVAL);
    return;
  }
  auto read = std::make_unique<Read>(*this, *handle, request);
  read->offset = offset;
  read->size = size;
  read->may_block = (info->flags & O_NONBLOCK) == 0;
  read->for_splice = for_splice;
  handle->read(std::move(read));
}

void Adapter::write(fuse_req_t request, fuse_ino_t /*number*/, const char* bytes, std::size_t size,
                    off_t /*offset*/, fuse_file_info* info) {
  Handle* handle = live_handle(*info);
  if (handle == nullptr) {
    fuse_reply_err(request, ENODEV);
    return;
  }
  const pid_t writer = fuse_req_ctx(request)->pid;
  const auto parked = park(request);
  handle->write({bytes, size}, writer, [parked](const Result<std::size_t>& count) {
    if (count) {
      parked->answer(fuse_reply_write, *count);
    } else {
      parked->fail(count.error().code);
    }
  });
  parked->show_progress(loop_, "analysing and patching code for this write");
}

void Adapter::poll(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* info,
                   fuse_pollhandle* poller) {
  std::function<void()> wake;
  if (poller != nullptr) {
    wake = [shared = std::shared_ptr<fuse_pollhandle>(poller, fuse_pollhandle_destroy)] {
      fuse_lowlevel_notify_poll(shared.get());
    };
  }
  Handle* handle = live_handle(*info);
  const bool is_readable = handle == nullptr || handle->poll(std::move(wake));
  const bool is_writable = (files_.at(info->fh)->inode->file()->mode() & S_IWUSR) != 0;
  fuse_reply_poll(
      request, (is_readable ? POLLIN | POLLRDNORM : 0) | (is_writable ? POLLOUT | POLLWRNORM : 0));
}

void Adapter::flush(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* info) {
  if (Handle* handle = live_handle(*info)) {
    handle->flush([parked = park(request)](const auto& result) { parked->finish(result); });
  } else {
    fuse_reply_err(request, 0);
  }
}

void Adapter::release(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* info) {
  files_.erase(info->fh);
  fuse_reply_err(request, 0);
}

}  // namespace utracefs::fs
