#include "probes/dwarf/lines.h"

#include <algorithm>

namespace utracefs::probes::dwarf {

Lines::Lines(const Die& unit) : unit_(unit) {
  if (!unit || dwarf_getsrclines(unit.raw(), &lines_, &size_) != 0) size_ = 0;
}

Row Lines::operator[](std::size_t index) const {
  Dwarf_Line* raw = dwarf_onesrcline(lines_, index);
  Row row;
  int line = 0;
  int column = 0;
  dwarf_lineaddr(raw, &row.address.value);
  dwarf_lineno(raw, &line);
  dwarf_linecol(raw, &column);
  dwarf_linebeginstatement(raw, &row.is_statement);
  dwarf_lineprologueend(raw, &row.ends_prologue);
  dwarf_lineendsequence(raw, &row.ends_sequence);
  if (const char* file = dwarf_linesrc(raw, nullptr, nullptr)) row.file = file;
  row.line = static_cast<std::uint32_t>(line);
  row.column = static_cast<std::uint32_t>(column);
  return row;
}

std::size_t Lines::first_from(ImageAddress address) const {
  std::size_t low = 0;
  for (std::size_t high = size_; low < high;) {
    const std::size_t middle = low + (high - low) / 2;
    if ((*this)[middle].address < address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

std::vector<Row> Lines::rows_in(Range<ImageAddress> range) const {
  std::vector<Row> rows;
  for (std::size_t i = first_from(range.begin); i < size_; ++i) {
    const Row row = (*this)[i];
    if (row.address >= range.end) break;
    if (!row.ends_sequence) rows.push_back(row);
  }
  return rows;
}

std::vector<Row> Lines::rows_of(const Die& function) const {
  std::vector<Row> rows;
  for (const Range<ImageAddress>& range : function.ranges()) {
    // Ranges that overlap must not multiply the table.
    if (rows.size() > size_) break;
    std::ranges::copy(rows_in(range), std::back_inserter(rows));
  }
  return rows;
}

std::optional<Row> Lines::row_at(ImageAddress address) const {
  const std::size_t next = first_from(address + 1);
  if (next == 0) return std::nullopt;
  const Row row = (*this)[next - 1];
  return row.ends_sequence ? std::nullopt : std::optional(row);
}

std::vector<const char*> Lines::files() const {
  Dwarf_Files* table = nullptr;
  std::size_t count = 0;
  std::vector<const char*> names;
  if (size_ == 0 || dwarf_getsrcfiles(unit_.raw(), &table, &count) != 0) return names;
  for (std::size_t i = 0; i < count; ++i) {
    if (const char* name = dwarf_filesrc(table, i, nullptr, nullptr)) names.push_back(name);
  }
  return names;
}

bool marks_statements(const Die& function, std::span<const Row> rows) {
  // Unoptimized code from gcc 14 has rows that are no statements too, but none behind a mark.
  const auto is_mark = [](const Row& row, const Row& next) {
    return next.address == row.address && !next.is_statement;
  };
  return function.unit().text(DW_AT_producer).starts_with("GNU") &&
         std::ranges::adjacent_find(rows, is_mark) != rows.end();
}

ImageAddress end_of_prologue(const Die& function) {
  const ImageAddress entry = function.entry().value_or(ImageAddress{});
  const auto ranges = function.ranges();
  const auto first =
      std::ranges::find_if(ranges, [&](auto range) { return range.contains(entry); });
  if (first == ranges.end()) return entry;
  const std::vector<Row> rows = Lines(function.unit()).rows_in({entry, first->end});
  const auto marked = std::ranges::find_if(rows, &Row::ends_prologue);
  if (marked != rows.end()) return marked->address;
  return rows.size() > 1 ? rows[1].address : entry;
}

}  // namespace utracefs::probes::dwarf
