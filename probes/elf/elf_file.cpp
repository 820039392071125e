#include "probes/elf/elf_file.h"

#include "probes/arch/elf.h"

#include <fmt/core.h>
#include <gelf.h>
#include <sys/stat.h>

#include <cstring>

namespace utracefs::probes {
namespace {

constexpr std::uint64_t kUserAddressLimit = std::uint64_t{1} << 56;
constexpr std::size_t kMaxDynamicTags = 65536;
constexpr std::uint64_t kMaxNoteBytes = 4096;
constexpr int kMaxProgramHeaders = 1024;
constexpr std::size_t kMaxSectionName = 64;
constexpr std::uint64_t kFileWindowBytes = 16384;

Error bad_elf(std::string message) { return {ENOEXEC, std::move(message)}; }

bool start_libelf() {
  static const bool started = elf_version(EV_CURRENT) != EV_NONE;
  return started;
}

std::vector<std::uint8_t> build_id_in_notes(Elf* elf, const GElf_Phdr& notes) {
  Elf_Data* data = elf_getdata_rawchunk(elf, static_cast<std::int64_t>(notes.p_offset),
                                        std::min(notes.p_filesz, kMaxNoteBytes),
                                        notes.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
  GElf_Nhdr note;
  std::size_t name = 0;
  std::size_t content = 0;
  for (std::size_t next = 0;
       data != nullptr && (next = gelf_getnote(data, next, &note, &name, &content)) != 0;) {
    const auto* bytes = static_cast<const std::uint8_t*>(data->d_buf);
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
        std::memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
      return {bytes + content, bytes + content + note.n_descsz};
    }
  }
  return {};
}

}  // namespace

void ElfCloser::operator()(Elf* elf) const { elf_end(elf); }

ElfHandle open_elf_memory(std::span<char> bytes) {
  return ElfHandle(start_libelf() ? elf_memory(bytes.data(), bytes.size()) : nullptr);
}

Result<ElfFile> ElfFile::open(UniqueFd fd) {
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0) return os_error("cannot examine the file");
  if (!S_ISREG(status.st_mode)) return bad_elf("not a regular file");

  ElfFile file;
  file.fd_ = std::move(fd);
  file.size_ = static_cast<std::uint64_t>(status.st_size);
  Elf64_Ehdr& header = file.header_;
  if (file.read_bytes(0, &header, sizeof header) != sizeof header ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return bad_elf("not an ELF file");
  }
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
      header.e_machine != elf_machine::kNumber) {
    return bad_elf(fmt::format("not a 64-bit {} file", elf_machine::kName));
  }
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) {
    return bad_elf("neither an executable nor a shared library");
  }
  if (header.e_phnum > kMaxProgramHeaders) {
    return bad_elf(fmt::format("more than {} program headers", kMaxProgramHeaders));
  }
  // This escape allows billions of sections, for which libelf would set memory aside.
  if (header.e_shnum == 0 && header.e_shoff != 0) return bad_elf("more than 65535 sections");

  const ElfHandle elf(start_libelf() ? elf_begin(file.fd(), ELF_C_READ, nullptr) : nullptr);
  if (!elf) return bad_elf(fmt::format("damaged ELF file: {}", elf_errmsg(-1)));
  UTRACEFS_TRY(file.read_program_headers(elf.get()));
  file.read_sections(elf.get());
  file.find_code_ranges();
  file.read_debug_link();
  return file;
}

Result<void> ElfFile::read_program_headers(Elf* elf) {
  std::optional<GElf_Phdr> dynamic;
  for (int i = 0; i < header_.e_phnum; ++i) {
    GElf_Phdr header;
    if (gelf_getphdr(elf, i, &header) == nullptr) return bad_elf("damaged program headers");
    if (header.p_type == PT_DYNAMIC) dynamic = header;
    if (header.p_type == PT_NOTE && build_id_.empty()) build_id_ = build_id_in_notes(elf, header);
    if (header.p_type == PT_GNU_EH_FRAME) {
      eh_frame_header_ = {{header.p_vaddr}, {header.p_vaddr + header.p_filesz}};
    }
    if (header.p_type != PT_LOAD || header.p_memsz == 0) continue;

    if (header.p_vaddr >= kUserAddressLimit || header.p_memsz >= kUserAddressLimit ||
        (!segments_.empty() && header.p_vaddr < segments_.back().range.end.value)) {
      return bad_elf("segments overlap, or are out of order or out of range");
    }
    if (segments_.size() == kMaxSegments) {
      return bad_elf(fmt::format("more than {} segments", kMaxSegments));
    }
    const std::uint64_t offset = std::min(header.p_offset, size_);
    segments_.push_back({.range = {{header.p_vaddr}, {header.p_vaddr + header.p_memsz}},
                         .file_offset = offset,
                         .file_size = std::min({header.p_filesz, header.p_memsz, size_ - offset}),
                         .executable = (header.p_flags & PF_X) != 0,
                         .writable = (header.p_flags & PF_W) != 0});
  }
  if (segments_.empty()) return bad_elf("no loadable segment");

  if (dynamic) {
    dynamic_ = read<Elf64_Dyn>({dynamic->p_vaddr},
                               std::min(dynamic->p_filesz / sizeof(Elf64_Dyn), kMaxDynamicTags));
    dynamic_.erase(std::ranges::find(dynamic_, DT_NULL, &Elf64_Dyn::d_tag), dynamic_.end());
  }
  return {};
}

// libelf's own lookup of names inflates a compressed table of any size, and leaks a damaged one.
void ElfFile::read_sections(Elf* elf) {
  std::vector<char> names;
  for (std::size_t i = 0; i < header_.e_shnum; ++i) {
    GElf_Shdr header;
    if (gelf_getshdr(elf_getscn(elf, i), &header) == nullptr) break;
    if (i == header_.e_shstrndx) names = read_at_offset<char>(header.sh_offset, header.sh_size);
    sections_.push_back({{}, header});
  }
  names.push_back('\0');
  for (Section& section : sections_) {
    if (section.header.sh_name >= names.size()) continue;
    const char* name = &names[section.header.sh_name];
    section.name.assign(name, ::strnlen(name, kMaxSectionName));
  }
}

void ElfFile::read_debug_link() {
  const Section* link = section(".gnu_debuglink");
  if (link == nullptr) return;
  const auto bytes =
      read_at_offset<char>(link->header.sh_offset, std::min(link->header.sh_size, kMaxNoteBytes));
  if (bytes.size() <= sizeof debug_link_.crc) return;
  const std::size_t name_room = bytes.size() - sizeof debug_link_.crc;
  debug_link_.name.assign(bytes.data(), ::strnlen(bytes.data(), name_room));
  std::memcpy(&debug_link_.crc, &bytes[name_room], sizeof debug_link_.crc);
}

void ElfFile::find_code_ranges() {
  std::vector<Range<ImageAddress>> found;
  const auto add = [&](ImageAddress begin, std::uint64_t size) {
    const Segment* segment = segment_at(begin);
    if (segment == nullptr || !segment->executable) return;
    const ImageAddress limit = segment->range.begin + segment->file_size;
    if (begin < limit && size != 0) found.push_back({begin, begin + std::min(size, limit - begin)});
  };
  for (const Section& section : sections_) {
    if ((section.header.sh_flags & SHF_EXECINSTR) != 0) {
      add({section.header.sh_addr}, section.header.sh_size);
    }
  }
  if (found.empty()) {
    for (const Segment& segment : segments_) add(segment.range.begin, segment.file_size);
  }
  std::ranges::sort(found, {}, &Range<ImageAddress>::begin);
  for (const Range<ImageAddress>& range : found) {
    if (code_ranges_.empty() || code_ranges_.back().end <= range.begin) {
      code_ranges_.push_back(range);
    }
  }
}

const Segment* ElfFile::segment_at(ImageAddress address) const {
  for (const Segment& segment : segments_) {
    if (segment.range.contains(address)) return &segment;
  }
  return nullptr;
}

const ElfFile::Section* ElfFile::section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

std::uint64_t ElfFile::dynamic(std::int64_t tag) const {
  const auto found = std::ranges::find(dynamic_, tag, &Elf64_Dyn::d_tag);
  return found == dynamic_.end() ? 0 : found->d_un.d_val;
}

std::size_t ElfFile::read_bytes(std::uint64_t offset, void* into, std::size_t size) const {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = ::pread(fd(), static_cast<char*>(into) + done, size - done,
                                  static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    done += static_cast<std::size_t>(count);
  }
  return done;
}

std::span<const std::uint8_t> FileWindow::bytes(ImageAddress address, std::uint64_t size) {
  if (address < begin_ || address - begin_ > bytes_.size() ||
      size > bytes_.size() - (address - begin_)) {
    begin_ = address;
    bytes_ = file_.read<std::uint8_t>(address, std::max(size, kFileWindowBytes));
  }
  const auto rest = std::span(bytes_).subspan(address - begin_);
  return rest.first(std::min(size, rest.size()));
}

}  // namespace utracefs::probes
