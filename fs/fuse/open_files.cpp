#include "fs/fuse/open_files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <string>
#include <utility>

namespace utracefs::fs {
namespace {

Job<> serve_read(Call& call, Handle& handle, ReadRange range) {
  Result<std::string> bytes = Error{ENODEV, {}};
  if (!call.is_orphaned()) bytes = co_await handle.read(call, range);
  if (bytes) {
    call.answer(fuse_reply_buf, bytes->data(), bytes->size());
  } else {
    call.fail(bytes.error().code);
  }
}

Job<> serve_write(Call& call, Handle& handle, std::string_view bytes) {
  Result<std::size_t> count = Error{ENODEV, {}};
  call.show_progress();
  if (!call.is_orphaned()) count = co_await handle.write(call, bytes);
  if (count) {
    call.answer(fuse_reply_write, *count);
  } else {
    call.fail(count.error().code);
  }
}

Job<> serve_flush(Call& call, Handle& handle) {
  Result<void> result;
  if (!call.is_orphaned()) result = co_await handle.flush(call);
  call.finish(result);
}

}  // namespace

/// Keeps the directories above it from being removed.
struct OpenFiles::OpenFile {
  explicit OpenFile(std::shared_ptr<Inode> opened) : inode(std::move(opened)) {
    inode->opener = 0;
    for (Inode* at = inode.get(); at != nullptr; at = at->parent.get()) ++at->open_files;
  }
  ~OpenFile() {
    for (Inode* at = inode.get(); at != nullptr; at = at->parent.get()) --at->open_files;
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  std::shared_ptr<Inode> inode;
  std::unique_ptr<Handle> handle;
  /// Whom to tell when it becomes readable, and the job that will.
  std::unique_ptr<fuse_pollhandle, void (*)(fuse_pollhandle*)> poller{nullptr,
                                                                      fuse_pollhandle_destroy};
  Call* watcher = nullptr;
};

void OpenFiles::open(fuse_req_t request, const std::shared_ptr<Inode>& inode,
                     const fuse_file_info& info) {
  const auto file = std::make_shared<OpenFile>(inode);
  if (opens_to_truncate(info.flags)) {
    calls_.start(request, inode,
                 [this, file, info](Call& call) { return truncate_and_open(call, file, info); });
    return;
  }
  fuse_file_info reply = info;
  if (const Result<void> added = add(file, reply); !added) {
    fuse_reply_err(request, added.error().code);
  } else if (fuse_reply_open(request, &reply) != 0) {
    files_.erase(reply.fh);
  }
}

Job<> OpenFiles::truncate_and_open(Call& call, Opened file, fuse_file_info info) {
  Result<void> result = Error{ENOENT, {}};
  if (!call.is_orphaned()) result = co_await file->inode->file()->truncate(call);
  if (result) result = add(file, info);
  if (!result) {
    call.fail(result.error().code);
  } else if (!call.answer(fuse_reply_open, &info)) {
    files_.erase(info.fh);
  }
}

Result<void> OpenFiles::add(const Opened& file, fuse_file_info& info) {
  if (!file->inode->alive()) return Error{ENOENT, {}};
  Result<std::unique_ptr<Handle>> handle = file->inode->file()->open(info.flags);
  UTRACEFS_TRY(handle);
  file->handle = *std::move(handle);
  info.fh = next_number_++;
  info.direct_io = 1;
  info.nonseekable = file->inode->file()->access() == File::Access::kStream ? 1 : 0;
  info.noflush = file->handle->needs_flush() ? 0 : 1;
  files_.emplace(info.fh, file);
  return {};
}

void OpenFiles::read(fuse_req_t request, fuse_ino_t /*number*/, std::size_t size, off_t offset,
                     fuse_file_info* info) {
  const Opened& file = files_.at(info->fh);
  // A direct read names its caller's lock owner, and one for the page cache has none.
  const ReadRange range = {static_cast<std::uint64_t>(offset), size,
                           (info->flags & O_NONBLOCK) == 0, info->lock_owner == 0};
  if (range.for_splice && !file->inode->is_spliced()) {
    fuse_reply_err(request, EINVAL);
    return;
  }
  calls_.start(request, file->inode,
               [file, range](Call& call) { return serve_read(call, *file->handle, range); });
}

void OpenFiles::write(fuse_req_t request, fuse_ino_t /*number*/, const char* bytes,
                      std::size_t size, off_t /*offset*/, fuse_file_info* info) {
  const Opened& file = files_.at(info->fh);
  calls_.start(request, file->inode, [file, copy = std::string(bytes, size)](Call& call) {
    return serve_write(call, *file->handle, copy);
  });
}

void OpenFiles::poll(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* info,
                     fuse_pollhandle* poller) {
  const Opened& file = files_.at(info->fh);
  if (poller != nullptr) file->poller.reset(poller);
  calls_.start(request, file->inode, [this, file](Call& call) { return serve_poll(call, file); });
}

Job<> OpenFiles::serve_poll(Call& call, Opened file) {
  bool is_readable = true;
  if (!call.is_orphaned()) is_readable = co_await file->handle->poll(call);
  if (!is_readable && file->poller && file->watcher == nullptr) {
    file->watcher =
        &calls_.start_unasked(file->inode, [file](Call& watcher) { return watch(watcher, file); });
  }
  const bool is_writable = (file->inode->file()->mode() & S_IWUSR) != 0;
  call.answer(fuse_reply_poll,
              (is_readable ? POLLIN | POLLRDNORM : 0U) | (is_writable ? POLLOUT | POLLWRNORM : 0U));
}

Job<> OpenFiles::watch(Call& call, Opened file) {
  const Result<void> readable = co_await file->handle->wait_until_readable(call);
  file->watcher = nullptr;
  if (readable) fuse_lowlevel_notify_poll(file->poller.get());
}

void OpenFiles::flush(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* info) {
  const Opened& file = files_.at(info->fh);
  calls_.start(request, file->inode,
               [file](Call& call) { return serve_flush(call, *file->handle); });
}

void OpenFiles::release(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* info) {
  const Opened file = std::move(files_.extract(info->fh).mapped());
  if (file->watcher != nullptr) file->watcher->cancel();
  if (!file->inode->alive()) sweeper_.schedule();
  fuse_reply_err(request, 0);
}

}  // namespace utracefs::fs
