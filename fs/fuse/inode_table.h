#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fs/tree/node.h"

namespace utracefs::fs {

/// A node that the kernel knows by a number. Numbers are never used again.
struct Inode {
  std::uint64_t number = 0;
  std::shared_ptr<Inode> parent;
  std::string name;
  std::unique_ptr<Node> node;
  std::map<std::string, std::weak_ptr<Inode>, std::less<>> children;
  std::uint64_t lookups = 0;
  std::uint64_t open_files = 0;  ///< At it, or anywhere below.
  pid_t opener = 0;              ///< Who has last looked it up, until it is opened.

  bool alive() const { return (!parent || parent->alive()) && node->alive(); }
  Directory* directory() const { return dynamic_cast<Directory*>(node.get()); }
  File* file() const { return dynamic_cast<File*>(node.get()); }
  /// Whether a look-up may make a new one.
  bool is_replaceable() const {
    return is_spliced() || (file() != nullptr && file()->writes_may_wait());
  }
  /// Whether a look-up by that thread will.
  bool is_taken_for(pid_t caller) const {
    const bool is_in_use = open_files != 0 || (opener != 0 && opener != caller);
    return is_spliced() || (is_in_use && is_replaceable());
  }
  /// What `stat` shows. It is the same for a replacement, since cp and its kin compare them.
  std::uint64_t shown_number() const;
  /// Its content passes through the page cache.
  bool is_spliced() const {
    return file() != nullptr && file()->access() == File::Access::kPageStream;
  }
};

/// The nodes that the kernel has looked up and not yet forgotten, less the dead ones that were
/// dropped.
class InodeTable {
 public:
  static constexpr std::uint64_t kRootNumber = 1;

  explicit InodeTable(std::unique_ptr<Directory> root);

  /// Null if it was dropped, and so is dead.
  std::shared_ptr<Inode> find(std::uint64_t number) const;
  std::size_t size() const { return inodes_.size(); }
  /// Counts a look-up of an entry. Returns null if there is none.
  std::shared_ptr<Inode> look_up(std::uint64_t parent_number, std::string_view name,
                                 pid_t caller = 0);
  void forget(std::uint64_t number, std::uint64_t lookups);
  /// Whether a thread that has found the inode in the kernel's cache should look its name up again
  /// before it opens it. Never twice in a row, since the kernel tries only once more.
  bool sends_back(const Inode& inode, pid_t opener);

  /// Looks at up to `count` inodes below `cursor`, newest first, and drops those that are dead and
  /// not open. Returns their numbers, children before parents. At the end `cursor` is kRootNumber.
  std::vector<std::uint64_t> drop_dead(std::uint64_t& cursor, std::size_t count);

 private:
  void erase(const std::shared_ptr<Inode>& inode);

  std::map<std::uint64_t, std::shared_ptr<Inode>> inodes_;
  std::set<pid_t> sent_back_;
  std::uint64_t next_number_ = kRootNumber + 1;
};

}  // namespace utracefs::fs
