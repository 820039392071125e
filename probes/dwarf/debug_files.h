#pragma once

#include <memory>
#include <span>
#include <vector>

#include "probes/dwarf/die.h"
#include "probes/dwarf/progress.h"
#include "probes/elf/elf_file.h"

namespace utracefs::probes::dwarf {

/// The separate debug file of a binary that has the section `wanted`: installed, or downloaded.
/// The binary takes its symbols if it lacks any. Fails with ENOENT and advice, or with EINTR.
Result<ElfFile> obtain_debug_file(const Image& image, std::string_view wanted,
                                  const KeepGoing& keep_going);

/// The DWARF of one binary, wherever it is kept. It is untrusted, and is read rather than mapped.
/// For one thread at a time.
class DebugFiles {
 public:
  /// The most that the debug sections of one file may hold, once they are inflated.
  static constexpr std::uint64_t kMaxBytes = std::uint64_t{4} << 30;

  struct Unit {
    Die die;  ///< Its lines and addresses are here.
    /// Whether the rest is in a split file, which content() has yet to open.
    bool is_skeleton = false;
    Die split;
  };

  static Result<std::unique_ptr<DebugFiles>> open(const Image& image, const KeepGoing& keep_going);

  const Image& image() const { return image_; }
  std::span<Unit> units() { return units_; }
  /// The unit whose code covers `address`, or null.
  Unit* unit_at(ImageAddress address);
  /// The entry whose children are the unit's functions and types.
  Result<Die> content(Unit& unit);
  /// The binary's own call frame information or, failing that, the debug file's. Either may be
  /// null.
  std::array<Dwarf_CFI*, 2> call_frames();
  /// False for the addresses that a linker gives to code that it has dropped.
  bool is_code(ImageAddress address) const;

 private:
  struct File {
    UniqueFd fd;
    std::string path;
    ElfHandle elf;
    std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf{nullptr, dwarf_end};
  };
  struct Coverage {
    Range<ImageAddress> range;
    std::size_t unit;
  };

  explicit DebugFiles(const Image& image) : image_(image) {}
  static Result<File> read(UniqueFd fd);
  Result<void> open_shared_file(const KeepGoing& keep_going);
  void list_units();

  const Image& image_;
  File shared_;  ///< dwz's, which several packages' debug files may refer to.
  File main_;
  ElfHandle binary_;
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> eh_frame_{nullptr, dwarf_cfi_end};
  std::vector<Unit> units_;
  std::vector<Coverage> coverage_;  ///< In address order.
};

}  // namespace utracefs::probes::dwarf
