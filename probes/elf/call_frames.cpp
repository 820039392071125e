#include "probes/elf/call_frames.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

namespace utracefs::probes {
namespace {

constexpr auto kReturnAddressColumn = static_cast<std::uint64_t>(Register::kIp);
constexpr std::uint64_t kExceptionHeaderBytes = 40;
constexpr std::size_t kMaxRememberedRules = 64;

/// Reads the fields that a CIE's augmentation string announces. False if one is unknown.
bool read_augmentation(std::string_view letters, ByteReader data, CallFrames::Common& common) {
  for (const char letter : letters) {
    switch (letter) {
      case 'z':
        common.has_augmentation_data = true;
        break;
      case 'R':
        common.address_encoding = data.byte();
        break;
      case 'L':
        common.table_encoding = data.byte();
        break;
      case 'P':
        data.encoded(data.byte());
        break;
      case 'S':
        common.signal_frame = true;
        break;
      default:
        return false;
    }
  }
  return !data.failed();
}

CallFrames::Entry read_frame_entry(ByteReader reader, const CallFrames::Common& common) {
  const ImageAddress begin{reader.encoded(common.address_encoding)};
  const std::uint64_t size = reader.encoded(common.address_encoding & 0x0f);
  ImageAddress table;
  if (common.has_augmentation_data) {
    ByteReader data = reader.take(reader.uleb());
    if (common.table_encoding) table = {data.encoded(*common.table_encoding)};
  }
  return {{begin, reader.failed() ? begin : begin + size}, &common, reader, table};
}

}  // namespace

Range<ImageAddress> find_eh_frame(const ElfFile& file) {
  ImageAddress begin;
  std::uint64_t size = file.size();
  if (const ElfFile::Section* section = file.section(".eh_frame")) {
    begin = {section->header.sh_addr};
    size = section->header.sh_size;
  } else if (const auto header = file.eh_frame_header()) {
    const auto bytes = file.read<std::uint8_t>(header->begin, 16);
    ByteReader reader(bytes, header->begin);
    reader.byte();  // The version.
    const std::uint8_t encoding = reader.byte();
    reader.take(2);  // How the search table is encoded.
    begin = {reader.encoded(encoding)};
  }
  const Segment* segment = file.segment_at(begin);
  if (segment == nullptr || begin.value == 0) return {};
  return {begin, begin + std::min(size, segment->range.end - begin)};
}

CallFrames::CallFrames(const ElfFile& file)
    : file_(file),
      range_(find_eh_frame(file)),
      bytes_(file.read<std::uint8_t>(range_.begin, range_.size())) {
  if (!bytes_.empty()) read_entries();

  std::ranges::sort(entries_, {}, [](const Entry& entry) { return entry.range.begin; });
  ImageAddress covered;
  std::erase_if(entries_, [&](const Entry& entry) {
    if (entry.range.begin < covered) return true;
    covered = entry.range.end;
    return false;
  });
}

ByteReader CallFrames::reader_of(const std::uint8_t* begin, const std::uint8_t* end) const {
  if (begin == nullptr || end < begin || end > bytes_.data() + bytes_.size()) return {};
  return {{begin, end}, range_.begin + static_cast<std::uint64_t>(begin - bytes_.data())};
}

void CallFrames::read_entries() {
  Elf_Data data{};
  data.d_buf = bytes_.data();
  data.d_size = bytes_.size();

  for (Dwarf_Off offset = 0, next = 0; offset < bytes_.size(); offset = next) {
    Dwarf_CFI_Entry raw;
    const int status = dwarf_next_cfi(kElfIdentity.data(), &data, true, offset, &next, &raw);
    if (status > 0 || next <= offset) break;
    if (status < 0) continue;

    if (dwarf_cfi_cie_p(&raw)) {
      const Dwarf_CIE& cie = raw.cie;
      Common common;
      common.code_alignment = cie.code_alignment_factor;
      common.data_alignment = static_cast<std::uint64_t>(cie.data_alignment_factor);
      if (!read_augmentation(cie.augmentation,
                             reader_of(cie.augmentation_data, cie.initial_instructions), common)) {
        continue;
      }
      const ByteReader program = reader_of(cie.initial_instructions, cie.initial_instructions_end);
      common.initial = FrameCursor({{}, &common, program, {}}).at({});
      commons_.emplace(offset, common);
    } else if (const auto common = commons_.find(raw.fde.CIE_pointer); common != commons_.end()) {
      const Entry entry = read_frame_entry(reader_of(raw.fde.start, raw.fde.end), common->second);
      const Segment* segment = file_.segment_at(entry.range.begin);
      if (segment != nullptr && segment->executable && entry.range.begin < entry.range.end &&
          entry.range.end <= segment->range.end) {
        entries_.push_back(entry);
      }
    }
  }
}

void CallFrames::for_each_landing_pad(const std::function<void(ImageAddress)>& visit) const {
  FileWindow window(file_);
  std::uint64_t budget = file_.size();  // Honest tables do not overlap.
  for (const Entry& entry : entries_) {
    if (entry.exception_table.value == 0) continue;
    ByteReader header(window.bytes(entry.exception_table, kExceptionHeaderBytes),
                      entry.exception_table);
    const std::uint8_t base_encoding = header.byte();
    const ImageAddress base = base_encoding == DW_EH_PE_omit
                                  ? entry.range.begin
                                  : ImageAddress{header.encoded(base_encoding)};
    if (header.byte() != DW_EH_PE_omit) header.uleb();  // Where the types are.
    const std::uint8_t encoding = header.byte();
    const std::uint64_t size = header.uleb();
    if (header.failed() || encoding == DW_EH_PE_omit || size > budget) continue;
    budget -= size;

    ByteReader sites(window.bytes(header.address(), size), header.address());
    while (!sites.at_end()) {
      sites.encoded(encoding);  // The start and the length of the calls that it covers.
      sites.encoded(encoding);
      if (const std::uint64_t pad = sites.encoded(encoding)) visit(base + pad);
      sites.uleb();  // The action.
    }
  }
}

void FrameCursor::step() {
  const std::uint8_t operation = program_.byte();
  const std::uint8_t operand = operation & 0x3f;
  switch (operation & 0xc0) {
    case DW_CFA_advance_loc:
      next_row_ = next_row_ + operand * common_->code_alignment;
      break;
    case DW_CFA_offset:
      set_saved(operand, program_.uleb());
      break;
    case DW_CFA_restore:
      restore_saved(operand);
      break;
    default:
      step_extended(operation);
  }
}

void FrameCursor::step_extended(std::uint8_t operation) {
  const auto signed_operand = [this] { return static_cast<std::uint64_t>(program_.sleb()); };
  const auto advance = [this](std::uint64_t units) {
    next_row_ = next_row_ + units * common_->code_alignment;
  };
  switch (operation) {
    case DW_CFA_nop:
      break;
    case DW_CFA_set_loc:
      next_row_ = {program_.encoded(common_->address_encoding)};
      break;
    case DW_CFA_advance_loc1:
      advance(program_.byte());
      break;
    case DW_CFA_advance_loc2:
      advance(program_.fixed<std::uint16_t>());
      break;
    case DW_CFA_advance_loc4:
      advance(program_.fixed<std::uint32_t>());
      break;
    case DW_CFA_def_cfa:
      set_base(program_.uleb());
      [[fallthrough]];
    case DW_CFA_def_cfa_offset:
      rule_.offset = program_.uleb();
      break;
    case DW_CFA_def_cfa_sf:
      set_base(program_.uleb());
      [[fallthrough]];
    case DW_CFA_def_cfa_offset_sf:
      rule_.offset = signed_operand() * common_->data_alignment;
      break;
    case DW_CFA_def_cfa_register:
      set_base(program_.uleb());
      break;
    case DW_CFA_def_cfa_expression:
      program_.take(program_.uleb());
      rule_.base.reset();
      break;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf: {
      const std::uint64_t number = program_.uleb();
      set_saved(number, operation == DW_CFA_offset_extended ? program_.uleb() : signed_operand());
      break;
    }
    case DW_CFA_restore_extended:
      restore_saved(program_.uleb());
      break;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
      set_saved(program_.uleb(), std::nullopt);
      break;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
      set_saved(program_.uleb(), std::nullopt);
      program_.uleb();
      break;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
      set_saved(program_.uleb(), std::nullopt);
      program_.take(program_.uleb());
      break;
    case DW_CFA_remember_state:
      if (remembered_.size() < kMaxRememberedRules) remembered_.push_back(rule_);
      break;
    case DW_CFA_restore_state:
      if (remembered_.empty()) break;
      rule_ = remembered_.back();
      remembered_.pop_back();
      break;
    case DW_CFA_GNU_args_size:
      program_.uleb();
      break;
    default:
      rule_.base.reset();
      program_ = {};
  }
}

void FrameCursor::set_base(std::uint64_t number) {
  rule_.base.reset();
  if (number < kReturnAddressColumn) rule_.base = static_cast<Register>(number);
}

void FrameCursor::set_saved(std::uint64_t number, std::optional<std::uint64_t> factored_offset) {
  if (number != kReturnAddressColumn) return;
  rule_.return_address_moved =
      !factored_offset || *factored_offset * common_->data_alignment + 8 != 0;
}

void FrameCursor::restore_saved(std::uint64_t number) {
  if (number != kReturnAddressColumn) return;
  rule_.return_address_moved = common_->initial.return_address_moved;
}

}  // namespace utracefs::probes
