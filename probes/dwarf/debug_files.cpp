#include "probes/dwarf/debug_files.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <sys/mman.h>

#include <cstring>
#include <filesystem>
#include <future>

#include "probes/base/text.h"
#include "probes/dwarf/debuginfod.h"
#include "probes/elf/debug_file.h"
#include "probes/elf/regular_file.h"

namespace utracefs::probes::dwarf {
namespace {

/// No stream of zlib's inflates by more than this.
constexpr std::uint64_t kMaxInflation = 1032;

Error damaged_dwarf(std::string_view why) {
  return {ENOEXEC, fmt::format("the debug information cannot be read: {}", why)};
}

std::string binary_name(const Image& image) { return printable(base_name(image.origin().path)); }

/// Inflating is most of the wait for a large file, and .debug_info is about half of it. So that
/// gets a thread of its own. Once a section has been read, libelf inflates it without touching
/// another.
std::future<bool> inflate_aside(Elf_Scn* section) {
  const bool is_read = elf_getdata(section, nullptr) != nullptr;
  return std::async(std::launch::async | std::launch::deferred,
                    [=] { return is_read && elf_compress(section, 0, 0) >= 0; });
}

/// libdw inflates each section whole, to any size that it claims. It also trusts the last string of
/// a table to end.
Result<void> load_debug_sections(Elf* elf, std::uint64_t file_size) {
  std::size_t names = 0;
  GElf_Shdr header;
  if (elf_getshdrstrndx(elf, &names) != 0 ||
      gelf_getshdr(elf_getscn(elf, names), &header) == nullptr ||
      (header.sh_flags & SHF_COMPRESSED) != 0) {
    return damaged_dwarf("its sections have no names");
  }
  std::uint64_t room = std::min(DebugFiles::kMaxBytes, file_size * kMaxInflation);
  std::future<bool> entries;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    if (gelf_getshdr(section, &header) == nullptr) continue;
    const char* found = elf_strptr(elf, names, header.sh_name);
    const std::string_view name = found != nullptr ? found : "";
    if (name.find("debug_") == name.npos || header.sh_type == SHT_NOBITS) continue;

    std::uint64_t size = header.sh_size;
    const bool is_packed = (header.sh_flags & SHF_COMPRESSED) != 0;
    const bool is_packed_by_name = name.starts_with(".zdebug");
    if (GElf_Chdr packing; is_packed && gelf_getchdr(section, &packing) != nullptr) {
      size = packing.ch_size;
    } else if (is_packed_by_name) {
      size = static_cast<std::uint64_t>(dwelf_scn_gnu_compressed_size(section));
    }
    if (size > room) return damaged_dwarf("it is over 4 GiB, or claims an impossible size");
    room -= size;
    if (is_packed && name == ".debug_info" && !entries.valid()) {
      entries = inflate_aside(section);
      continue;
    }
    if ((is_packed && elf_compress(section, 0, 0) < 0) ||
        (is_packed_by_name && elf_compress_gnu(section, 0, 0) < 0)) {
      return damaged_dwarf(fmt::format("{}: {}", printable(name), elf_errmsg(-1)));
    }
    const Elf_Data* data = name.ends_with("_str") ? elf_getdata(section, nullptr) : nullptr;
    if (data != nullptr && data->d_size != 0 &&
        static_cast<const char*>(data->d_buf)[data->d_size - 1] != '\0') {
      return damaged_dwarf("a string has no end");
    }
  }
  if (entries.valid() && !entries.get()) return damaged_dwarf(".debug_info cannot be inflated");
  return {};
}

/// libdw maps a split file, which a compiler may truncate at any time. This puts a copy in its
/// place.
bool copy_over_mapping(Elf* elf) {
  std::size_t size = 0;
  char* mapped = elf_rawfile(elf, &size);
  if (mapped == nullptr || reinterpret_cast<std::uintptr_t>(mapped) % ::getpagesize() != 0) {
    return mapped != nullptr;  // It was read after all.
  }
  void* copy = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return false;
  std::memcpy(copy, mapped, size);
  if (::mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, mapped) != MAP_FAILED) return true;
  ::munmap(copy, size);
  return false;
}

}  // namespace

Result<ElfFile> obtain_debug_file(const Image& image, std::string_view wanted,
                                  const KeepGoing& keep_going) {
  std::optional<ElfFile> found = find_debug_file(image.file(), image.origin(), wanted);
  std::string why = "debuginfod sent a file that is not it";
  if (!found) {
    auto fd = download_debug_file(image.file().build_id(), binary_name(image), keep_going);
    if (!fd && fd.error().code == EINTR) return fd.error();
    if (!fd) {
      why = fd.error().message;
    } else if (auto file = ElfFile::open(*std::move(fd));
               file && file->section(wanted) != nullptr &&
               file->build_id() == image.file().build_id()) {
      found = *std::move(file);
    }
  }
  if (!found) {
    return Error{ENOENT, fmt::format("{} has no debug information: build it with -g, or install "
                                     "its debug package ({})",
                                     binary_name(image), why)};
  }
  image.adopt_symbols(*found);
  return *std::move(found);
}

Result<DebugFiles::File> DebugFiles::read(UniqueFd fd) {
  File file;
  std::error_code ignored;
  const std::string link = fmt::format("/proc/self/fd/{}", fd.get());
  file.path = std::filesystem::read_symlink(link, ignored);
  file.fd = std::move(fd);
  file.elf.reset(elf_begin(file.fd.get(), ELF_C_READ, nullptr));
  GElf_Ehdr header;
  if (gelf_getehdr(file.elf.get(), &header) == nullptr) return damaged_dwarf(elf_errmsg(-1));
  UTRACEFS_TRY(load_debug_sections(file.elf.get(), std::filesystem::file_size(link, ignored)));
  file.dwarf.reset(dwarf_begin_elf(file.elf.get(), DWARF_C_READ, nullptr));
  if (!file.dwarf) return damaged_dwarf(dwarf_errmsg(-1));
  return file;
}

Result<std::unique_ptr<DebugFiles>> DebugFiles::open(const Image& image,
                                                     const KeepGoing& keep_going) {
  UniqueFd fd;
  if (image.file().section(".debug_info") != nullptr ||
      image.file().section(".zdebug_info") != nullptr) {
    fd = UniqueFd(::fcntl(image.fd(), F_DUPFD_CLOEXEC, 0));
  } else {
    const Result<ElfFile> separate = obtain_debug_file(image, ".debug_info", keep_going);
    UTRACEFS_TRY(separate);
    fd = UniqueFd(::fcntl(separate->fd(), F_DUPFD_CLOEXEC, 0));
  }
  UTRACEFS_TRY(check_in(keep_going, "reading the debug information of " + binary_name(image)));
  Result<File> main = read(std::move(fd));
  UTRACEFS_TRY(main);
  std::unique_ptr<DebugFiles> files(new DebugFiles(image));
  files->main_ = *std::move(main);
  UTRACEFS_TRY(files->open_shared_file(keep_going));
  files->list_units();
  return files;
}

// Left to itself, libdw would open any file that the link names, and check nothing.
Result<void> DebugFiles::open_shared_file(const KeepGoing& keep_going) {
  const char* name = nullptr;
  const void* id_bytes = nullptr;
  const ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(main_.dwarf.get(), &name, &id_bytes);
  if (id_size <= 0) return {};
  const std::span id(static_cast<const std::uint8_t*>(id_bytes), id_size);
  const auto accept = [&](UniqueFd fd) {
    Result<File> file = fd ? read(std::move(fd)) : Error{};
    const void* found = nullptr;
    if (!file || dwelf_elf_gnu_build_id(file->elf.get(), &found) != id_size ||
        std::memcmp(found, id.data(), id.size()) != 0) {
      return false;
    }
    shared_ = *std::move(file);
    dwarf_setalt(main_.dwarf.get(), shared_.dwarf.get());
    dwarf_setalt(shared_.dwarf.get(), shared_.dwarf.get());
    return true;
  };

  std::vector<std::string> paths = build_id_paths(id, image_.origin());
  const std::string named = std::filesystem::path(main_.path).parent_path() / name;
  paths.insert(paths.end(), {image_.origin().root + named, named});
  for (const std::string& path : paths) {
    if (accept(open_if_regular(path))) return {};
  }
  auto downloaded = download_debug_file(id, base_name(name), keep_going);
  if (!downloaded && downloaded.error().code == EINTR) return downloaded.error();
  if (downloaded && accept(*std::move(downloaded))) return {};
  return Error{ENOENT, fmt::format("part of the debug information of {} is in {}, which is missing "
                                   "or of another build",
                                   binary_name(image_), printable(name))};
}

void DebugFiles::list_units() {
  Dwarf_Die die;
  std::uint8_t kind = 0;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(main_.dwarf.get(), unit, &unit, nullptr, &kind, &die, nullptr) == 0;) {
    if (die.addr == nullptr) continue;
    units_.push_back({Die(die), kind == DW_UT_skeleton, {}});
    for (const Range<ImageAddress>& range : units_.back().die.ranges()) {
      if (is_code(range.begin)) coverage_.push_back({range, units_.size() - 1});
    }
  }
  for (Dwarf_CU* unit = nullptr;
       shared_.dwarf &&
       dwarf_get_units(shared_.dwarf.get(), unit, &unit, nullptr, &kind, &die, nullptr) == 0;) {
    if (die.addr != nullptr) units_.push_back({Die(die), false, {}});
  }
  // Each unit that has an inline function may claim the one copy that the linker kept: the first's.
  const auto start = [](const Coverage& coverage) { return coverage.range.begin; };
  std::ranges::stable_sort(coverage_, {}, start);
  coverage_.erase(std::ranges::unique(coverage_, {}, start).begin(), coverage_.end());
}

DebugFiles::Unit* DebugFiles::unit_at(ImageAddress address) {
  auto next = std::ranges::upper_bound(coverage_, address, {},
                                       [](const Coverage& each) { return each.range.begin; });
  if (next == coverage_.begin() || !next[-1].range.contains(address)) return nullptr;
  return &units_[next[-1].unit];
}

Result<Die> DebugFiles::content(Unit& unit) {
  if (!unit.is_skeleton) return unit.split ? unit.split : unit.die;
  std::string_view name = unit.die.text(DW_AT_dwo_name);
  if (name.empty()) name = unit.die.text(DW_AT_GNU_dwo_name);
  const Error missing{ENOENT, fmt::format("part of the debug information of {} is in {}, which is "
                                          "missing or of another build",
                                          binary_name(image_), printable(name))};
  // libdw opens these names, whatever they lead to, and it tries only once.
  namespace fs = std::filesystem;
  const fs::path beside = fs::path(main_.path).parent_path();
  bool exists = false;
  for (const fs::path& path : {beside / name, beside / unit.die.text(DW_AT_comp_dir) / name,
                               fs::path(main_.path + ".dwp")}) {
    std::error_code ignored;
    const fs::file_status status = fs::status(path, ignored);
    if (fs::exists(status) && !fs::is_regular_file(status)) return missing;
    exists = exists || fs::exists(status);
  }
  Dwarf_Die split{};
  if (!exists ||
      dwarf_cu_info(unit.die.raw()->cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr,
                    nullptr) != 0 ||
      split.addr == nullptr || !copy_over_mapping(dwarf_getelf(dwarf_cu_getdwarf(split.cu)))) {
    return missing;
  }
  unit.is_skeleton = false;
  return unit.split = Die(split);
}

std::array<Dwarf_CFI*, 2> DebugFiles::call_frames() {
  if (!binary_) {
    binary_.reset(elf_begin(image_.fd(), ELF_C_READ, nullptr));
    if (binary_) eh_frame_.reset(dwarf_getcfi_elf(binary_.get()));
  }
  return {eh_frame_.get(), dwarf_getcfi(main_.dwarf.get())};
}

bool DebugFiles::is_code(ImageAddress address) const {
  const auto code = image_.file().code_ranges();
  const auto found = std::ranges::upper_bound(code, address, {}, &Range<ImageAddress>::end);
  return address.value != 0 && found != code.end() && found->contains(address);
}

}  // namespace utracefs::probes::dwarf
