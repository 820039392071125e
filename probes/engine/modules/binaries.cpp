#include "probes/engine/modules/binaries.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "probes/base/text.h"
#include "probes/elf/regular_file.h"

namespace utracefs::probes {
namespace {

std::uint64_t fingerprint_of(const struct stat& status) {
  std::uint64_t hash = status.st_ino;
  for (const std::int64_t part : {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}) {
    hash = (hash ^ static_cast<std::uint64_t>(part)) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return hash;
}

/// On some filesystems, only another mapping shows a file's identity as /proc/PID/maps does.
bool is_mapped_as(int fd, FileId wanted) {
  void* const page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
  if (page == MAP_FAILED) return false;
  const auto text = read_file("/proc/self/maps");
  munmap(page, 1);
  if (!text) return false;
  const std::vector<MapEntry> map = parse_memory_map(*text);
  const MapEntry* entry = find_entry(map, {reinterpret_cast<std::uint64_t>(page)});
  return entry != nullptr && entry->file == wanted;
}

Binaries::Opened open_binary(const Binaries::Source& source) {
  const MapEntry& mapping = source.mapping;
  const std::string root = source.process_directory + "/root";
  // Only the first always works, but it needs privilege.
  for (const std::string& path :
       {fmt::format("{}/map_files/{:x}-{:x}", source.process_directory, mapping.range.begin.value,
                    mapping.range.end.value),
        root + mapping.path, mapping.path, source.process_directory + "/exe"}) {
    struct stat status{};
    UniqueFd fd = open_if_regular(path);
    if (!fd || fstat(fd.get(), &status) != 0) continue;
    const FileId file{status.st_dev, status.st_ino};
    if (file != mapping.file && !is_mapped_as(fd.get(), mapping.file)) continue;
    auto image = Image::open(std::move(fd), {mapping.path, root});
    if (!image) return image.error();
    const bool hooked = needs_hooks(**image);
    return std::make_shared<Binary>(Binary{*std::move(image),
                                           std::string(base_name(mapping.path)),
                                           file,
                                           mapping.file,
                                           fingerprint_of(status),
                                           nullptr,
                                           hooked,
                                           {}});
  }
  return Error{ENOENT, mapping.deleted ? "it has been deleted, and only root can still open it"
                                       : "the mapped file cannot be opened"};
}

}  // namespace

std::shared_ptr<Binary> Binaries::find(const MapEntry& mapping) {
  const auto found = entries_.find(mapping.file);
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  struct stat status{};
  if (fstat(entry.binary->image->fd(), &status) != 0 ||
      fingerprint_of(status) != entry.binary->fingerprint) {
    entries_.erase(found);
    return nullptr;
  }
  entry.last_use = ++uses_;
  return entry.binary;
}

Binaries::Opened Binaries::keep(Opened opened) {
  if (!opened) return opened;
  Entry& entry = entries_[(*opened)->mapped_as];
  if (!entry.binary || entry.binary->fingerprint != (*opened)->fingerprint) entry.binary = *opened;
  entry.last_use = ++uses_;
  std::shared_ptr<Binary> binary = entry.binary;

  std::size_t unused = 0;
  auto oldest = entries_.end();
  for (auto other = entries_.begin(); other != entries_.end(); ++other) {
    if (other->second.binary.use_count() > 1) continue;
    if (unused++ == 0 || other->second.last_use < oldest->second.last_use) oldest = other;
  }
  if (unused > kMaxUnused) entries_.erase(oldest);
  return binary;
}

Binaries::Opened Binaries::open_now(const Source& source) { return keep(open_binary(source)); }

void Binaries::open(std::vector<Source> sources, std::function<void(std::vector<Opened>)> done) {
  const auto results = std::make_shared<std::vector<Opened>>();
  loop_.offload(
      [results, sources = std::move(sources)] {
        for (const Source& source : sources) results->push_back(open_binary(source));
      },
      [results, self = std::weak_ptr(self_), done = std::move(done)] {
        const auto alive = self.lock();
        if (!alive) return;
        for (Opened& result : *results) result = (*alive)->keep(result);
        done(std::move(*results));
      });
}

void Binaries::analyse(const std::shared_ptr<Binary>& binary, Loop::Task done) {
  std::vector<Loop::Task>& waiters = analysing_[binary.get()];
  waiters.push_back(std::move(done));
  if (waiters.size() > 1) return;
  const auto code = std::make_shared<std::shared_ptr<const CodeMap>>();
  const auto hooks = std::make_shared<Hooks>();
  loop_.offload(
      [code, hooks, image = binary->image, hooked = binary->needs_hooks] {
        *code = CodeMap::analyse(image);
        if (hooked) *hooks = find_hooks(**code);
      },
      [code, hooks, binary, self = std::weak_ptr(self_)] {
        const auto alive = self.lock();
        if (!alive) return;
        binary->code = std::move(*code);
        binary->hooks = std::move(*hooks);
        const auto finished = (*alive)->analysing_.extract(binary.get());
        for (const Loop::Task& waiter : finished.mapped()) waiter();
      });
}

}  // namespace utracefs::probes
