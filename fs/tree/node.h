#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

/// The shape of a file tree, with nothing of FUSE in it. Everything here runs on the strand.
namespace utracefs::fs {

/// Finishes a request. Call it exactly once, now or later. Only the error's code reaches the user.
using Done = std::function<void(Result<void>)>;
/// Finishes a write with the number of bytes taken.
using Written = std::function<void(Result<std::size_t>)>;

/// A read that has not been answered. Dropping it answers EINTR.
class ReadRequest {
 public:
  virtual ~ReadRequest() = default;

  virtual void reply(std::string_view bytes) = 0;
  virtual void fail(int code) = 0;

  std::uint64_t offset = 0;
  std::size_t size = 0;
  bool may_block = true;
  /// It fills the page cache for a splice, so anything short of `size` would end the file.
  bool for_splice = false;
};

// NOLINTBEGIN(performance-unnecessary-value-param): overriders keep the callbacks.

/// An open file.
///
/// Once its node is no longer alive it gets no further call, and its destructor must not touch
/// what the node stood for.
class Handle {
 public:
  virtual ~Handle() = default;

  virtual void read(std::unique_ptr<ReadRequest> request) { request->fail(EINVAL); }
  /// `bytes` lasts only until this returns. `writer` is the thread that writes.
  virtual void write(std::string_view /*bytes*/, pid_t /*writer*/, Written written) {
    written(Error{});
  }
  /// The caller of `request` was signalled. Drop the request if it is still parked here.
  virtual void interrupt(const ReadRequest* /*request*/) {}
  /// Whether a read would not block. If it would, `wake`, unless empty, is called when that ends.
  virtual bool poll(std::function<void()> /*wake*/) { return true; }
  virtual bool needs_flush() const { return false; }
  /// One of the descriptors is being closed, and close() gets the result.
  virtual void flush(Done done) { done({}); }
};

using Opened = std::function<void(Result<std::unique_ptr<Handle>>)>;

/// Nodes are made on look-up, so they hold no state of their own.
class Node {
 public:
  virtual ~Node() = default;

  /// Whether what it stands for still exists. A node is never called once it, or a directory above
  /// it, says no, so it may keep plain references to what those stand for.
  virtual bool alive() const { return true; }
};

class File : public Node {
 public:
  static constexpr mode_t kReadOnly = 0440;
  static constexpr mode_t kReadWrite = 0640;
  static constexpr mode_t kWriteOnly = 0220;

  enum class Access : std::uint8_t {
    kSeekable,
    kStream,      ///< Has no position.
    kPageStream,  ///< A stream of whole pages, which can be spliced.
  };

  virtual mode_t mode() const { return kReadWrite; }
  virtual Access access() const { return Access::kSeekable; }
  /// `flags` are those of open(2). The file outlives its handles.
  virtual void open(int flags, Opened opened) = 0;
};

class Directory : public Node {
 public:
  struct Entry {
    std::string name;
    bool is_directory = false;
  };

  /// Null if there is no such entry.
  virtual std::unique_ptr<Node> find(std::string_view name) = 0;
  virtual std::vector<Entry> list() = 0;
  /// Whether the entry called `name` lasts as long as the directory, so the kernel may cache it.
  virtual bool is_permanent(std::string_view /*name*/) const { return true; }

  /// Whether users make and remove directories in it.
  virtual bool is_editable() const { return false; }
  virtual Result<void> make_directory(std::string_view /*name*/) { return Error{EPERM, {}}; }
  /// Not called while a file below the directory is open.
  virtual void remove_directory(std::string_view /*name*/, Done done) { done(Error{EPERM, {}}); }
};

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace utracefs::fs
