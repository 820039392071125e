#include "probes/engine/modules/binaries.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "probes/base/text.h"
#include "probes/dwarf/source.h"
#include "probes/elf/debug_file.h"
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

std::shared_ptr<Binary> make_binary(std::shared_ptr<const Image> image, const MapEntry& mapping,
                                    const struct stat& status) {
  auto binary = std::make_shared<Binary>();
  binary->name = base_name(mapping.path);
  binary->file = {status.st_dev, status.st_ino};
  binary->mapped_as = mapping.file;
  binary->fingerprint = fingerprint_of(status);
  std::vector<ImageAddress>& resolvers = binary->ifunc_resolvers;
  for (const Symbol& symbol : image->symbols()) {
    if (symbol.kind == Symbol::Kind::kIfunc) resolvers.push_back(symbol.address);
  }
  resolvers.erase(std::ranges::unique(resolvers).begin(), resolvers.end());
  binary->needs_hooks = needs_hooks(*image);
  binary->source = std::make_shared<DebugSource>(image);
  binary->image = std::move(image);
  return binary;
}

struct Findings {
  static Findings of(const Binary& binary) {
    auto code = CodeMap::analyse(binary.image);
    return {code, binary.needs_hooks ? find_hooks(*code) : Hooks()};
  }

  void give_to(Binary& binary) {
    if (binary.code) return;
    binary.code = std::move(code);
    binary.hooks = std::move(hooks);
  }

  std::shared_ptr<const CodeMap> code;
  Hooks hooks;
};

}  // namespace

Latch analyse(Loop& loop, const std::shared_ptr<Binary>& binary) {
  if (binary->analysed) return *binary->analysed;
  const Latch done = binary->analysed.emplace();
  if (binary->code) {
    done.set();
    return done;
  }
  const auto findings = std::make_shared<Findings>();
  loop.offload([findings, binary] { *findings = Findings::of(*binary); },
               [findings, binary, done] {
                 findings->give_to(*binary);
                 done.set();
               });
  return done;
}

void analyse_now(Binary& binary) {
  if (!binary.code) Findings::of(binary).give_to(binary);
}

Result<std::shared_ptr<Binary>> Binaries::open(const std::string& process_directory,
                                               const MapEntry& mapping) {
  const std::string root = process_directory + "/root";
  // Only the first always works, but it needs privilege.
  for (const std::string& path : {fmt::format("{}/map_files/{:x}-{:x}", process_directory,
                                              mapping.range.begin.value, mapping.range.end.value),
                                  root + mapping.path, mapping.path, process_directory + "/exe"}) {
    struct stat status{};
    UniqueFd fd = open_if_regular(path);
    if (!fd || fstat(fd.get(), &status) != 0) continue;
    const FileId file{status.st_dev, status.st_ino};
    if (file != mapping.file && !is_mapped_as(fd.get(), mapping.file)) continue;
    auto image = Image::open(std::move(fd), {mapping.path, root});
    UTRACEFS_TRY(image);
    return keep(make_binary(*std::move(image), mapping, status));
  }
  return Error{ENOENT, mapping.deleted ? "it has been deleted, and only root can still open it"
                                       : "the mapped file cannot be opened"};
}

std::shared_ptr<Binary> Binaries::find(const MapEntry& mapping) {
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(mapping.file);
  if (found == entries_.end()) return nullptr;
  found->second.last_use = ++uses_;
  std::shared_ptr<Binary> binary = found->second.binary;
  lock.unlock();
  struct stat status{};
  const bool unchanged =
      fstat(binary->image->fd(), &status) == 0 && fingerprint_of(status) == binary->fingerprint;
  const Image& image = *binary->image;
  if (unchanged && binary->missed_symbol && image.lacks_symbols()) {
    if (const auto debug = find_debug_file(image.file(), image.origin(), ".symtab")) {
      image.adopt_symbols(*debug);
    }
  }
  return unchanged ? binary : nullptr;
}

std::vector<std::string> Binaries::names() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [file, entry] : entries_) names.emplace_back(entry.binary->library_name());
  return names;
}

std::shared_ptr<Binary> Binaries::keep(const std::shared_ptr<Binary>& opened) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[opened->mapped_as];
  if (!entry.binary || entry.binary->fingerprint != opened->fingerprint) entry.binary = opened;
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

}  // namespace utracefs::probes
