#include "fs/fuse/inode_table.h"

#include <utility>

namespace utracefs::fs {

InodeTable::InodeTable(std::unique_ptr<Directory> root) {
  auto inode = std::make_shared<Inode>();
  inode->number = kRootNumber;
  inode->node = std::move(root);
  inodes_.emplace(kRootNumber, std::move(inode));
}

std::shared_ptr<Inode> InodeTable::look_up(std::uint64_t parent_number, std::string_view name) {
  const std::shared_ptr<Inode> parent = at(parent_number);
  if (!parent->alive()) return nullptr;
  const auto known = parent->children.find(name);
  std::shared_ptr<Inode> inode = known == parent->children.end() ? nullptr : known->second.lock();

  if (!inode || !inode->node->alive() || inode->is_private()) {
    std::unique_ptr<Node> node = parent->directory()->find(name);
    if (!node) return nullptr;
    inode = std::make_shared<Inode>(
        Inode{next_number_++, parent, std::string(name), std::move(node), {}});
    parent->children.insert_or_assign(inode->name, inode);
    inodes_.emplace(inode->number, inode);
  }
  ++inode->lookups;
  return inode;
}

void InodeTable::forget(std::uint64_t number, std::uint64_t lookups) {
  if (number == kRootNumber) return;
  const std::shared_ptr<Inode> inode = at(number);
  inode->lookups -= lookups;
  if (inode->lookups != 0) return;
  inodes_.erase(number);
  auto& siblings = inode->parent->children;
  const auto entry = siblings.find(inode->name);
  if (entry != siblings.end() && entry->second.lock() == inode) siblings.erase(entry);
}

}  // namespace utracefs::fs
