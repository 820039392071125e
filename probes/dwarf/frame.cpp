#include "probes/dwarf/frame.h"

#include <cstdlib>

#include "probes/dwarf/evaluate.h"
#include "probes/dwarf/lines.h"

namespace utracefs::probes::dwarf {
namespace {

using Op = Formula::Op;
using From = Moves::Byte::From;

constexpr std::string_view kNotStoredYet = "is not set yet";
constexpr std::uint64_t kLongestPrologue = 4096;

/// The value whose bytes, from the lowest, are `bytes`. Those above them mean nothing.
Result<Formula> gather(std::span<const Moves::Byte> bytes) {
  const Formula stack = Formula::in(convention::kStackPointer);
  Formula value;
  for (std::size_t at = 0, size = 0; at < bytes.size(); at += size) {
    const Moves::Byte first = bytes[at];
    for (size = 1; at + size < bytes.size(); ++size) {
      const Moves::Byte next{first.from, first.reg, first.at + static_cast<std::int64_t>(size)};
      if (bytes[at + size] != next || (first.from == From::kVector && next.at == 8)) break;
    }
    Formula run;
    if (first.from == From::kRegister) {
      run = Formula::in(static_cast<Register>(first.reg)).with(Op::kShiftRight, first.at * 8);
    } else if (first.from == From::kVector) {
      run = Formula::in_vector(first.reg, first.at / 8).with(Op::kShiftRight, first.at % 8 * 8);
    } else if (first.from == From::kStack) {
      run = stack.plus(first.at).load(size);
    } else {
      return unavailable(kNotStoredYet);
    }
    if (at + size < bytes.size()) run = run.low_bits(size * 8);
    value = value.with(Op::kOr, run.with(Op::kShiftLeft, at * 8));
  }
  return value;
}

bool is_location_list(const Dwarf_Attribute& location) {
  return location.form == DW_FORM_sec_offset || location.form == DW_FORM_loclistx ||
         location.form == DW_FORM_data4 || location.form == DW_FORM_data8;
}

/// The first entry of the list that starts at `address`, even if it ends there too. That is how gcc
/// gives the value of a parameter that the first statement changes without any instruction.
std::optional<std::span<Dwarf_Op>> entry_starting_at(Dwarf_Attribute& list, ImageAddress address) {
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* ops = nullptr;
  std::size_t count = 0;
  for (std::ptrdiff_t next = 0;
       (next = dwarf_getlocations(&list, next, &base, &begin, &end, &ops, &count)) > 0;) {
    if (begin == address.value) return std::span(ops, count);
  }
  return std::nullopt;
}

std::span<Dwarf_Op> expression_at(Dwarf_Attribute& location, ImageAddress address) {
  Dwarf_Op* ops = nullptr;
  std::size_t count = 0;
  if (dwarf_getlocation_addr(&location, address.value, &ops, &count, 1) != 1) return {};
  return {ops, count};
}

}  // namespace

Frame::Frame(DebugFiles& files, const Site& site) : files_(files), site_(site) {
  const auto entry = site.scopes.empty() ? std::nullopt : site.scopes.front().entry();
  if (!entry) return;
  const auto follow = [&](ImageAddress end, Moves::Start start) {
    const auto code = files.image().code(site.address);
    moves_.emplace(code.first(std::min({code.size(), end - site.address, kLongestPrologue})),
                   start);
  };
  const ImageAddress body = end_of_prologue(site.scopes.front());
  if (site.address != site.described_at) {
    follow(site.described_at, Moves::Start::kAnywhere);
  } else if (site.address == *entry) {
    is_at_entry_ = true;
    follow(body, Moves::Start::kEntry);
  } else {
    is_in_prologue_ = *entry < site.address && site.address < body;
  }
}

Storage Frame::storage_of(const Die& variable) const {
  auto location = variable.attribute(DW_AT_location);
  if (const auto value = variable.attribute(DW_AT_const_value); value && !location) {
    return constant_storage(*value);
  }
  if (!location) return {Piece{}};
  const bool is_list = is_location_list(*location);
  std::optional<std::span<Dwarf_Op>> ops;
  if (is_list && site_.starts_call) ops = entry_starting_at(*location, site_.described_at);
  if (!ops) ops = expression_at(*location, site_.described_at);

  const bool is_static =
      !ops->empty() && (ops->front().atom == DW_OP_addr || ops->front().atom == DW_OP_addrx ||
                        ops->front().atom == DW_OP_GNU_addr_index);
  const bool cannot_follow = moves_ && !is_at_entry_ && !moves_->complete;
  if (cannot_follow || (!is_static && !is_list && is_in_prologue_)) {
    return {Piece::missing(kNotStoredYet)};
  }
  return evaluate(*this, &*location, *ops, {.after_moves = !is_list || !is_at_entry_});
}

Storage Frame::constant_storage(Dwarf_Attribute value) const {
  Dwarf_Block block;
  Dwarf_Word number = 0;
  Piece piece;
  if (dwarf_formblock(&value, &block) == 0) {
    piece.kind = Piece::Kind::kBytes;
    piece.bytes.assign(block.data, block.data + block.length);
  } else if (dwarf_formudata(&value, &number) == 0) {
    piece = {Piece::Kind::kComputed, Formula::constant(number)};
  }
  return {piece};
}

Result<Formula> Frame::read(const Storage& storage, std::uint64_t offset, unsigned bits) const {
  Formula value;
  unsigned done = 0;
  for (const Piece& piece : storage) {
    if (offset >= piece.bits) {
      offset -= piece.bits;
      continue;
    }
    const unsigned part = std::min<std::uint64_t>(bits - done, piece.bits - offset);
    const Result<Formula> some = read_piece(piece, offset, part);
    UTRACEFS_TRY(some);
    const bool is_last = done + part == bits;
    value =
        value.with(Op::kOr, (is_last ? *some : some->low_bits(part)).with(Op::kShiftLeft, done));
    if (is_last) return value;
    done += part;
    offset = 0;
  }
  return unavailable(Piece::kOptimizedOut);
}

Result<Formula> Frame::read_piece(const Piece& piece, std::uint64_t offset, unsigned bits) const {
  const unsigned size = (offset % 8 + bits + 7) / 8;
  if (size > 8) return unavailable("is spread over more than 8 bytes");
  Result<Formula> bytes = unavailable(piece.why);
  if (piece.kind == Piece::Kind::kMemory) {
    bytes = load(piece.formula.with(Op::kAdd, offset / 8), size);
  } else if (piece.kind == Piece::Kind::kRegister) {
    bytes = in_register(piece.number, piece.after_moves, offset / 8 * 8, size * 8);
  } else if (piece.kind == Piece::Kind::kComputed && offset + bits <= 64) {
    return piece.formula.with(Op::kShiftRight, offset);
  } else if (piece.kind == Piece::Kind::kBytes && offset / 8 + size <= piece.bytes.size()) {
    std::uint64_t number = 0;
    std::copy_n(&piece.bytes[offset / 8], size, reinterpret_cast<std::uint8_t*>(&number));
    bytes = Formula::constant(number);
  }
  UTRACEFS_TRY(bytes);
  return bytes->with(Op::kShiftRight, offset % 8);
}

Result<Formula> Frame::address_of(const Storage& storage, std::uint64_t offset) const {
  if (storage.size() != 1 || storage[0].kind != Piece::Kind::kMemory) {
    const bool is_gone = storage.size() == 1 && storage[0].kind == Piece::Kind::kMissing;
    return unavailable(is_gone ? storage[0].why : "is not in memory");
  }
  const Formula address = storage[0].formula.with(Op::kAdd, offset / 8);
  if (is_at_entry_ && address.offset_from(convention::kStackPointer).value_or(0) < 0) {
    return unavailable(kNotStoredYet);
  }
  return address;
}

Result<Formula> Frame::load(const Formula& address, unsigned size) const {
  const auto slot = moves_ ? address.offset_from(convention::kStackPointer) : std::nullopt;
  if (!slot) {
    if (moves_ && !is_at_entry_ && moves_->writes_memory) return unavailable(kNotStoredYet);
    return address.load(size);
  }
  std::vector<Moves::Byte> bytes;
  bytes.reserve(size);
  for (std::uint64_t i = 0; i < size; ++i) {
    bytes.push_back(moves_->stack_byte(static_cast<std::int64_t>(*slot + i)));
  }
  const Result<Formula> value = gather(bytes);
  UTRACEFS_TRY(value);
  return value->low_bits(size * 8);
}

Result<Formula> Frame::in_register(std::uint64_t number, bool after_moves, std::uint64_t offset,
                                   unsigned bits) const {
  const auto general = convention::general_register(number);
  const auto vector = convention::vector_register(number);
  if (general == Register::kIp) return Formula::address(site_.described_at);
  if ((!general && !vector) || offset + bits > (general ? 64U : 128U)) {
    return unavailable("is in a register that a probe cannot read");
  }
  static const Moves kNone({}, Moves::Start::kAnywhere);
  const Moves& moves = after_moves && moves_ ? *moves_ : kNone;
  if (const auto slot = general ? moves.stack_offset(*general) : std::nullopt) {
    if (!moves.complete) return unavailable(kNotStoredYet);
    return Formula::in(convention::kStackPointer).plus(*slot).with(Op::kShiftRight, offset);
  }
  const Moves::Bytes& bytes = general ? moves.general[number] : moves.vectors[*vector];
  return gather(std::span(bytes).subspan(offset / 8, bits / 8));
}

Result<Formula> Frame::frame_base() const {
  auto base =
      site_.scopes.empty() ? std::nullopt : site_.scopes.front().attribute(DW_AT_frame_base);
  if (!base) return unavailable(Piece::kOptimizedOut);
  const Storage storage = evaluate(*this, &*base, expression_at(*base, site_.described_at),
                                   {.after_moves = true, .has_frame_base = false});
  return storage[0].kind == Piece::Kind::kMemory ? storage[0].formula : read(storage, 0, 64);
}

Result<Formula> Frame::canonical_frame_address() const {
  const Symbol* symbol = files_.image().symbol_at(site_.address);
  if (is_at_entry_ && (symbol == nullptr || symbol->name.find(".cold") == std::string_view::npos)) {
    return Formula::in(convention::kStackPointer).plus(convention::kEntryFrameOffset);
  }
  for (Dwarf_CFI* table : files_.call_frames()) {
    Dwarf_Frame* rule = nullptr;
    if (table == nullptr || dwarf_cfi_addrframe(table, site_.described_at.value, &rule) != 0)
      continue;
    const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(rule, std::free);
    Dwarf_Op* ops = nullptr;
    std::size_t count = 0;
    if (dwarf_frame_cfa(rule, &ops, &count) != 0) continue;
    const Storage storage =
        evaluate(*this, nullptr, {ops, count}, {.after_moves = true, .has_frame_base = false});
    if (storage[0].kind == Piece::Kind::kMemory) return storage[0].formula;
  }
  return unavailable("is in a frame that no unwind table describes");
}

bool Frame::is_loaded(ImageAddress address) const {
  const auto segments = files_.image().segments();
  return address.value != 0 && segments.front().range.begin <= address &&
         address <= segments.back().range.end;
}

}  // namespace utracefs::probes::dwarf
