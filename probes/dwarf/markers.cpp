#include "probes/dwarf/markers.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <sstream>

#include "probes/arch/source.h"
#include "probes/base/text.h"
#include "probes/elf/byte_reader.h"
#include "probes/elf/elf_file.h"

namespace utracefs::probes {
namespace {

constexpr std::uint32_t kMarkerNote = 3;
constexpr std::uint64_t kMaxMarkerNoteBytes = 64 << 20;

std::string take_note_string(ByteReader& reader) {
  std::string text;
  while (const char c = static_cast<char>(reader.byte())) text += c;
  return text;
}

std::optional<Marker> read_marker(const ElfFile& file, ByteReader note) {
  Marker marker;
  marker.address = {note.fixed<std::uint64_t>()};
  const auto linked_base = note.fixed<std::uint64_t>();
  marker.semaphore = {note.fixed<std::uint64_t>()};
  marker.provider = take_note_string(note);
  marker.name = take_note_string(note);
  std::istringstream arguments(take_note_string(note));
  for (std::string word; arguments >> word;) marker.arguments.push_back(word);

  // A prelinker moves the sections and leaves the notes.
  const ElfFile::Section* base = file.section(".stapsdt.base");
  const std::uint64_t moved = base != nullptr ? base->header.sh_addr - linked_base : 0;
  marker.address = marker.address + moved;
  if (marker.semaphore.value != 0) {
    marker.semaphore = marker.semaphore + moved;
    const Segment* data = file.segment_at(marker.semaphore);
    if (data == nullptr || !data->writable || marker.semaphore.value % 2 != 0) return std::nullopt;
  }
  const Segment* code = file.segment_at(marker.address);
  if (note.failed() || code == nullptr || !code->executable) return std::nullopt;
  return marker;
}

Result<Formula> operand_formula(const Image& image, const Operand& operand, unsigned size) {
  using Op = Formula::Op;
  if (operand.vector) return Formula::in_vector(*operand.vector, 0);
  Formula sum;
  if (!operand.symbol.empty()) {
    const auto symbol = image.find(operand.symbol);
    UTRACEFS_TRY(symbol);
    sum = Formula::address((*symbol)->address);
  }
  if (operand.base) {
    sum = sum.with(Op::kAdd, Formula::in(*operand.base).with(Op::kShiftRight, operand.shift));
  }
  if (operand.index) {
    sum = sum.with(Op::kAdd, Formula::in(*operand.index).with(Op::kMultiply, operand.scale));
  }
  sum = sum.plus(operand.displacement);
  return operand.in_memory ? sum.load(size) : sum;
}

bool is_changed_by(const Moves& moves, const Formula& formula) {
  static const Moves kNone({}, Moves::Start::kAnywhere);
  return std::ranges::any_of(formula.steps(), [&](const agent::Step& step) {
    const std::uint64_t n = step.number;
    if (step.op == Formula::Op::kRegister) return moves.general[n] != kNone.general[n];
    if (step.op == Formula::Op::kVector) return moves.vectors[n / 2] != kNone.vectors[n / 2];
    return step.op == Formula::Op::kLoad && moves.writes_memory;
  });
}

}  // namespace

std::optional<ImageAddress> find_guard(const Image& image, const Marker& marker,
                                       std::span<const Result<Value>> values) {
  constexpr std::uint64_t kFurthest = 64;
  for (std::uint64_t back = 1; marker.semaphore.value != 0 && back <= kFurthest; ++back) {
    const ImageAddress start = marker.address - back;
    const auto code = image.code(start);
    const auto test = match_semaphore_test(code);
    if (!test || test->length > back || code.size() < back ||
        start + static_cast<std::uint64_t>(test->counter) != marker.semaphore) {
      continue;
    }
    for (const auto run : {code.first(test->jump), code.first(back).subspan(test->length)}) {
      const Moves moves(run, Moves::Start::kAnywhere);
      if (!moves.complete || std::ranges::any_of(values, [&](const Result<Value>& value) {
            return value && (is_changed_by(moves, value->formula) ||
                             is_changed_by(moves, value->length.value_or(Formula())));
          })) {
        return std::nullopt;
      }
    }
    return start;
  }
  return std::nullopt;
}

std::vector<Marker> read_markers(const Image& image) {
  const ElfFile::Section* section = image.file().section(".note.stapsdt");
  if (section == nullptr) return {};
  const auto bytes = image.file().read_at_offset<std::uint8_t>(
      section->header.sh_offset, std::min(section->header.sh_size, kMaxMarkerNoteBytes));
  const auto padded = [](std::uint64_t size) { return (size + 3) / 4 * 4; };
  std::vector<Marker> markers;
  for (ByteReader notes(bytes, {}); !notes.at_end();) {
    const auto header = notes.fixed<Elf64_Nhdr>();
    ByteReader owner = notes.take(padded(header.n_namesz));
    const ByteReader content = notes.take(padded(header.n_descsz));
    if (header.n_type != kMarkerNote || take_note_string(owner) != "stapsdt") continue;
    if (auto marker = read_marker(image.file(), content)) markers.push_back(*std::move(marker));
  }
  return markers;
}

Result<Value> marker_argument(const Image& image, const Marker& marker, std::uint64_t number) {
  if (number - 1 >= marker.arguments.size()) {
    return Error{ENOENT, fmt::format("the marker has {} arguments", marker.arguments.size())};
  }
  std::string_view text = marker.arguments[number - 1];
  const Error unreadable{
      EINVAL, fmt::format("the marker keeps it at {}, which cannot be read", printable(text))};
  ValueType type{ValueType::Kind::kUnsigned};
  if (const std::size_t at = text.find('@'); at != std::string_view::npos) {
    std::string_view size = text.substr(0, at);
    text.remove_prefix(at + 1);
    if (size.starts_with('-')) {
      type.kind = ValueType::Kind::kSigned;
      size.remove_prefix(1);
    }
    if (size.ends_with('f')) type.kind = ValueType::Kind::kFloat;
    if (std::from_chars(size.begin(), size.end(), type.size).ec != std::errc()) return unreadable;
  }
  const auto operand = parse_operand(text);
  const unsigned least = type.kind == ValueType::Kind::kFloat ? 4 : 1;
  if (!operand || !std::has_single_bit(type.size) || type.size < least || type.size > 8) {
    return unreadable;
  }
  const Result<Formula> formula = operand_formula(image, *operand, type.size);
  if (!formula) return unreadable;
  return Value{type, *formula, type.size * 8U};
}

}  // namespace utracefs::probes
