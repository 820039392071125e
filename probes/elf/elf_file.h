#pragma once

#include <elf.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "probes/elf/image.h"

struct Elf;

namespace utracefs::probes {

inline constexpr std::array<unsigned char, EI_NIDENT> kElfIdentity = {
    ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT};

struct ElfCloser {
  void operator()(Elf* elf) const;
};
using ElfHandle = std::unique_ptr<Elf, ElfCloser>;

/// libelf's view of `bytes`, which must outlive it; or null.
ElfHandle open_elf_memory(std::span<char> bytes);

/// The headers of an untrusted ELF file for this processor, and bounded reads of the rest.
/// Immutable.
///
/// A read yields less than was asked for where the file or the segment ends.
class ElfFile {
 public:
  struct Section {
    std::string name;
    Elf64_Shdr header;
  };
  struct DebugLink {
    std::string name;
    std::uint32_t crc = 0;
  };

  static constexpr std::size_t kMaxSegments = 64;
  /// The most bytes in one table, and in all the code.
  static constexpr std::uint64_t kMaxTableBytes = std::uint64_t{1} << 30;

  static Result<ElfFile> open(UniqueFd fd);

  int fd() const { return fd_.get(); }
  std::uint64_t size() const { return size_; }
  ImageAddress entry() const { return {header_.e_entry}; }
  /// If so, pointers in it need no relocation.
  bool has_fixed_address() const { return header_.e_type == ET_EXEC; }
  /// In address order, without overlaps.
  std::span<const Segment> segments() const { return segments_; }
  const Segment* segment_at(ImageAddress address) const;
  std::span<const Section> sections() const { return sections_; }
  const Section* section(std::string_view name) const;
  /// The executable sections or, failing those, segments. In order, each inside a segment.
  std::span<const Range<ImageAddress>> code_ranges() const { return code_ranges_; }
  std::optional<Range<ImageAddress>> eh_frame_header() const { return eh_frame_header_; }
  const std::vector<std::uint8_t>& build_id() const { return build_id_; }
  const DebugLink& debug_link() const { return debug_link_; }
  /// The value of a dynamic tag, or 0.
  std::uint64_t dynamic(std::int64_t tag) const;

  template <typename T>
  std::vector<T> read_at_offset(std::uint64_t offset, std::uint64_t count) const {
    const std::uint64_t room = std::min(offset < size_ ? size_ - offset : 0, kMaxTableBytes);
    std::vector<T> items(std::min(count, room / sizeof(T)));
    items.resize(read_bytes(offset, items.data(), items.size() * sizeof(T)) / sizeof(T));
    return items;
  }

  template <typename T>
  std::vector<T> read(ImageAddress address, std::uint64_t count) const {
    const Segment* segment = segment_at(address);
    if (segment == nullptr) return {};
    const std::uint64_t skip = std::min(address - segment->range.begin, segment->file_size);
    return read_at_offset<T>(segment->file_offset + skip,
                             std::min(count, (segment->file_size - skip) / sizeof(T)));
  }

 private:
  ElfFile() = default;
  Result<void> read_program_headers(Elf* elf);
  void read_sections(Elf* elf);
  void read_debug_link();
  void find_code_ranges();
  std::size_t read_bytes(std::uint64_t offset, void* into, std::size_t size) const;

  UniqueFd fd_;
  std::uint64_t size_ = 0;
  Elf64_Ehdr header_{};
  std::vector<Segment> segments_;
  std::vector<Section> sections_;
  std::vector<Range<ImageAddress>> code_ranges_;
  std::vector<Elf64_Dyn> dynamic_;
  std::optional<Range<ImageAddress>> eh_frame_header_;
  std::vector<std::uint8_t> build_id_;
  DebugLink debug_link_;
};

/// Makes many small reads at nearby addresses cheap.
class FileWindow {
 public:
  explicit FileWindow(const ElfFile& file) : file_(file) {}

  /// Up to `size` bytes, which last until the next call.
  std::span<const std::uint8_t> bytes(ImageAddress address, std::uint64_t size);

  template <typename T>
  std::optional<T> load(ImageAddress address) {
    const auto found = bytes(address, sizeof(T));
    if (found.size() < sizeof(T)) return std::nullopt;
    T value;
    std::ranges::copy(found, reinterpret_cast<std::uint8_t*>(&value));
    return value;
  }

 private:
  const ElfFile& file_;
  ImageAddress begin_;
  std::vector<std::uint8_t> bytes_;
};

}  // namespace utracefs::probes
