#include "probes/ptrace/process_code.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "probes/base/task.h"
#include "probes/elf/regular_file.h"
#include "probes/libc/functions.h"
#include "probes/libc/loaded_module.h"
#include "probes/libc/runtime.h"

namespace utracefs::probes {
namespace {

std::shared_ptr<const Image> open_mapped_image(pid_t tid, const MapEntry& entry) {
  const std::string root = task_path(tid, "root");
  // Opening one in map_files takes privilege; a process in a chroot has the last outside its root.
  const std::string link =
      is_executable_of(tid, entry)
          ? "exe"
          : fmt::format("map_files/{:x}-{:x}", entry.range.begin.value, entry.range.end.value);
  std::vector<std::string> paths{task_path(tid, link)};
  if (!entry.deleted) paths.insert(paths.end(), {root + entry.path, entry.path});
  for (const std::string& path : paths) {
    UniqueFd file = open_if_regular(path);
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) continue;
    if (&path != paths.data() && status.st_ino != entry.file.inode) continue;
    if (auto image = Image::open(std::move(file), {entry.path, root})) return *image;
  }
  return nullptr;
}

void add_exports(const LoadedModule& module, std::span<const char* const> names,
                 MappedCode::Functions& functions) {
  for (const char* name : names) {
    std::ranges::copy(module.find_all(name), std::back_inserter(functions.ranges));
  }
}

}  // namespace

bool MappedCode::Functions::contain(RemoteAddress address) const {
  return std::ranges::any_of(ranges, [&](auto range) { return range.contains(address); });
}

const MappedCode& ProcessCode::at(pid_t tid, const std::vector<MapEntry>& map,
                                  RemoteAddress address) {
  static const MappedCode generated{};
  static const MappedCode trampolines{MappedCode::Owner::kProbe, {}, {}, {}, {}, {}};
  const MapEntry* entry = find_entry(map, address);
  if (entry == nullptr || !entry->executable) return generated;
  if (entry->path.empty()) {
    const bool may_be_arena = !entry->writable && entry->range.size() > 4096;
    return may_be_arena && std::ranges::any_of(map, is_agent) ? trampolines : generated;
  }
  const std::pair key(entry->range.begin, entry->file);
  const auto found = known_.find(key);
  return (found != known_.end() ? found : known_.emplace(key, read(tid, map, *entry)).first)
      ->second;
}

MappedCode ProcessCode::read(pid_t tid, const std::vector<MapEntry>& map,
                             const MapEntry& entry) const {
  using enum MappedCode::Owner;
  MappedCode code;
  if (is_part_of_libc(entry) || entry.path == "[vdso]") code.owner = kLibc;
  if (is_loader(entry)) code.owner = kLoader;
  if (is_agent(entry)) code.owner = kProbe;
  const std::optional<LoadedModule> loaded = LoadedModule::of(entry, map, memory_);
  if (!loaded || code.owner == kLoader || !entry.path.starts_with('/')) return code;

  if (auto image = open_mapped_image(tid, entry)) code.module = {std::move(image), loaded->bias()};
  if (code.owner == kLibc) {
    add_exports(*loaded, libc::kAllocatorFunctions, code.locked);
    add_exports(*loaded, libc::kCallBackWhileLocked, code.locked);
    add_exports(*loaded, libc::kLockFreeFunctions, code.lock_free);
    add_exports(*loaded, libc::kLockFreeForAnyCaller, code.lock_free_for_any_caller);
  } else if (loaded->find("malloc")) {
    code.owner = is_executable_of(tid, entry) ? kProgramWithAllocator : kAllocatorLibrary;
    add_exports(*loaded, libc::kAllocatorFunctions, code.locked);
    std::vector<ImageAddress> entries;
    entries.reserve(code.locked.ranges.size());
    for (const auto& range : code.locked.ranges)
      entries.push_back({range.begin.value - loaded->bias()});
    if (code.module) code.allocator.emplace(code.module->image, entries);
  }
  return code;
}

}  // namespace utracefs::probes
