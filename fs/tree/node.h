#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fs/tree/request.h"

namespace utracefs::fs {

// The shape of a file tree, with nothing of FUSE in it. Everything here runs on the strand. What a
// job is given lasts until it ends. Only an error's code reaches the user.

/// What a read asks for.
struct ReadRange {
  std::uint64_t offset = 0;
  std::size_t size = 0;
  bool may_block = true;
  /// It fills the page cache for a splice, so anything short of `size` would end the file.
  bool for_splice = false;
};

/// A job that has nothing to wait for.
Job<Result<void>> finished(Result<void> result = {});
Job<Result<std::size_t>> finished_write(Result<std::size_t> count);
Job<Result<std::string>> finished_read(Result<std::string> text);

/// An open file. Once its node is no longer alive, no further job is begun on it.
class Handle {
 public:
  virtual ~Handle() = default;

  virtual Job<Result<std::string>> read(Request& request, ReadRange range);
  /// Returns the number of bytes taken.
  virtual Job<Result<std::size_t>> write(Request& request, std::string_view bytes);
  /// Whether a read would not block.
  virtual Job<bool> poll(Request& request);
  /// Ends when poll() would say yes.
  virtual Job<Result<void>> wait_until_readable(Request& request);
  virtual bool needs_flush() const { return false; }
  /// One of the descriptors is being closed, and close() gets the result.
  virtual Job<Result<void>> flush(Request& request);
};

/// Nodes are made on look-up, so they hold no state of their own.
///
/// A directory shares the ownership of what it stands for, and outlives the nodes, handles and jobs
/// below it. So those may keep plain references.
class Node {
 public:
  virtual ~Node() = default;

  /// Whether what it stands for still exists. A node is never called once it, or a directory above
  /// it, says no.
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
  /// The kernel lets one write at a time into an inode, and the others wait past any signal. So
  /// while such a file is open, whoever opens it next gets another inode.
  virtual bool writes_may_wait() const { return false; }
  /// It is being opened for writing with O_TRUNC. This comes before open().
  virtual Job<Result<void>> truncate(Request& request);
  /// `flags` are those of open(2). The file outlives its handles.
  virtual Result<std::unique_ptr<Handle>> open(int flags) = 0;

 protected:
  template <typename Kind, typename... Arguments>
  static std::unique_ptr<Handle> handle(Arguments&&... arguments) {
    return std::make_unique<Kind>(std::forward<Arguments>(arguments)...);
  }
};

/// What the flags of open(2) ask for.
bool opens_to_read(int flags);
bool opens_to_truncate(int flags);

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
  virtual Job<Result<void>> make_directory(Request& request, std::string_view name);
  /// Not called while a file below the directory is open.
  virtual Job<Result<void>> remove_directory(Request& request, std::string_view name);
};

}  // namespace utracefs::fs
