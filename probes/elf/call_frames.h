#pragma once

#include <functional>
#include <map>
#include <vector>

#include "probes/arch/registers.h"
#include "probes/elf/byte_reader.h"
#include "probes/elf/elf_file.h"

namespace utracefs::probes {

/// Where the return address is at one instruction.
struct FrameRule {
  /// The canonical frame address, which is just above the return address, is `base` + `offset`.
  /// Without a base, it takes an expression to find.
  std::optional<Register> base = Register::kSp;
  std::uint64_t offset = 8;
  /// Whether the return address is anywhere else, or nowhere.
  bool return_address_moved = false;

  /// Whether this is how a function starts.
  bool just_called() const { return base == Register::kSp && offset == 8 && !return_address_moved; }
};

/// Empty if there is none. Without section headers, it is taken to last until its segment ends.
Range<ImageAddress> find_eh_frame(const ElfFile& file);

/// What .eh_frame says of each function of an untrusted file.
///
/// libdw answers for one address at a time, by replaying the function's whole program. Analysis
/// asks at every instruction, and needs the exception tables too, which libdw does not read.
class CallFrames {
 public:
  /// A CIE: what many functions share.
  struct Common {
    std::uint64_t code_alignment = 1;
    std::uint64_t data_alignment = 0;
    std::uint8_t address_encoding = 0;
    std::optional<std::uint8_t> table_encoding;
    bool has_augmentation_data = false;
    bool signal_frame = false;
    FrameRule initial;
  };
  /// An FDE.
  struct Entry {
    Range<ImageAddress> range;
    const Common* common;
    ByteReader program;
    ImageAddress exception_table;  ///< 0 for none.
  };

  explicit CallFrames(const ElfFile& file);
  CallFrames(const CallFrames&) = delete;
  CallFrames& operator=(const CallFrames&) = delete;

  /// In address order, without overlaps.
  std::span<const Entry> entries() const { return entries_; }
  /// Visits each address at which an exception can resume.
  void for_each_landing_pad(const std::function<void(ImageAddress)>& visit) const;

 private:
  void read_entries();
  ByteReader reader_of(const std::uint8_t* begin, const std::uint8_t* end) const;

  const ElfFile& file_;
  Range<ImageAddress> range_;
  std::vector<std::uint8_t> bytes_;
  std::map<std::uint64_t, Common> commons_;  ///< By offset.
  std::vector<Entry> entries_;
};

/// Follows one entry's rule through its function.
class FrameCursor {
 public:
  explicit FrameCursor(const CallFrames::Entry& entry)
      : common_(entry.common),
        program_(entry.program),
        next_row_(entry.range.begin),
        rule_(entry.common->initial) {}

  /// `address` must not be less than the one before.
  const FrameRule& at(ImageAddress address) {
    while (next_row_ <= address && !program_.at_end()) step();
    return rule_;
  }

 private:
  void step();
  void step_extended(std::uint8_t operation);
  void set_base(std::uint64_t number);
  void set_saved(std::uint64_t number, std::optional<std::uint64_t> factored_offset);
  void restore_saved(std::uint64_t number);

  const CallFrames::Common* common_;
  ByteReader program_;
  ImageAddress next_row_;
  FrameRule rule_;
  std::vector<FrameRule> remembered_;
};

}  // namespace utracefs::probes
