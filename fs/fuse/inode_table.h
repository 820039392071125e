#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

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

  bool alive() const { return (!parent || parent->alive()) && node->alive(); }
  Directory* directory() const { return dynamic_cast<Directory*>(node.get()); }
  File* file() const { return dynamic_cast<File*>(node.get()); }
  /// Its content passes through the page cache, which no two readers may share.
  bool is_private() const {
    return file() != nullptr && file()->access() == File::Access::kPageStream;
  }
};

/// The nodes that the kernel has looked up and not yet forgotten.
class InodeTable {
 public:
  static constexpr std::uint64_t kRootNumber = 1;

  explicit InodeTable(std::unique_ptr<Directory> root);

  /// The kernel only names inodes that it holds.
  const std::shared_ptr<Inode>& at(std::uint64_t number) const { return inodes_.at(number); }
  /// Counts a look-up of an entry. Returns null if there is none.
  std::shared_ptr<Inode> look_up(std::uint64_t parent_number, std::string_view name);
  void forget(std::uint64_t number, std::uint64_t lookups);

 private:
  std::unordered_map<std::uint64_t, std::shared_ptr<Inode>> inodes_;
  std::uint64_t next_number_ = kRootNumber + 1;
};

}  // namespace utracefs::fs
