#include "fs/fuse/inode_table.h"

#include <utility>

namespace utracefs::fs {

std::uint64_t Inode::shown_number() const {
  if (!is_replaceable()) return number;
  return parent->number << 32 | static_cast<std::uint32_t>(std::hash<std::string>()(name));
}

InodeTable::InodeTable(std::unique_ptr<Directory> root) {
  auto inode = std::make_shared<Inode>();
  inode->number = kRootNumber;
  inode->node = std::move(root);
  inodes_.emplace(kRootNumber, std::move(inode));
}

std::shared_ptr<Inode> InodeTable::find(std::uint64_t number) const {
  const auto entry = inodes_.find(number);
  return entry == inodes_.end() ? nullptr : entry->second;
}

std::shared_ptr<Inode> InodeTable::look_up(std::uint64_t parent_number, std::string_view name,
                                           pid_t caller) {
  const std::shared_ptr<Inode> parent = find(parent_number);
  if (!parent || !parent->alive()) return nullptr;
  const auto known = parent->children.find(name);
  std::shared_ptr<Inode> inode = known == parent->children.end() ? nullptr : known->second.lock();

  if (!inode || !inode->node->alive() || inode->is_taken_for(caller)) {
    std::unique_ptr<Node> node = parent->directory()->find(name);
    if (!node) return nullptr;
    inode = std::make_shared<Inode>(
        Inode{next_number_++, parent, std::string(name), std::move(node), {}});
    parent->children.insert_or_assign(inode->name, inode);
    inodes_.emplace(inode->number, inode);
  }
  ++inode->lookups;
  inode->opener = caller;
  return inode;
}

void InodeTable::forget(std::uint64_t number, std::uint64_t lookups) {
  if (number == kRootNumber) return;
  const std::shared_ptr<Inode> inode = find(number);
  if (!inode) return;
  inode->lookups -= lookups;
  if (inode->lookups == 0) erase(inode);
}

bool InodeTable::sends_back(const Inode& inode, pid_t opener) {
  // A thread that is killed on its way back leaves its entry.
  constexpr std::size_t kMostRemembered = 4096;
  if (sent_back_.erase(opener) != 0 || inode.is_spliced() || !inode.is_taken_for(opener))
    return false;
  if (sent_back_.size() == kMostRemembered) sent_back_.clear();
  return sent_back_.insert(opener).second;
}

std::vector<std::uint64_t> InodeTable::drop_dead(std::uint64_t& cursor, std::size_t count) {
  std::vector<std::uint64_t> dropped;
  for (auto at = std::prev(inodes_.lower_bound(cursor)); count > 0; --count) {
    cursor = at->first;
    if (cursor == kRootNumber) break;
    const std::shared_ptr<Inode> inode = (at--)->second;
    if (inode->open_files != 0 || inode->alive()) continue;
    erase(inode);
    dropped.push_back(inode->number);
  }
  return dropped;
}

void InodeTable::erase(const std::shared_ptr<Inode>& inode) {
  inodes_.erase(inode->number);
  auto& siblings = inode->parent->children;
  const auto entry = siblings.find(inode->name);
  if (entry != siblings.end() && entry->second.lock() == inode) siblings.erase(entry);
}

}  // namespace utracefs::fs
