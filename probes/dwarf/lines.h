#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "probes/dwarf/die.h"

namespace utracefs::probes::dwarf {

/// One row of a line table: the code from `address` on was compiled from this line.
struct Row {
  ImageAddress address;
  const char* file = "";  ///< For Die::whole_path.
  std::uint32_t line = 0;
  std::uint32_t column = 0;
  bool is_statement = false;
  bool ends_prologue = false;
  bool ends_sequence = false;  ///< It is no row, but the end of the one before.
};

/// The line table of one unit, in address order.
class Lines {
 public:
  explicit Lines(const Die& unit);

  std::size_t size() const { return size_; }
  Row operator[](std::size_t index) const;
  std::vector<Row> rows_in(Range<ImageAddress> range) const;
  /// The rows of all of a function's code.
  std::vector<Row> rows_of(const Die& function) const;
  std::optional<Row> row_at(ImageAddress address) const;
  /// The names of the source files that it may refer to, for Die::whole_path.
  std::vector<const char*> files() const;

 private:
  std::size_t first_from(ImageAddress address) const;

  Die unit_;
  Dwarf_Lines* lines_ = nullptr;
  std::size_t size_ = 0;
};

/// Whether each statement among a function's rows has one of its own, which is copied whenever its
/// code is. So it is in code that gcc has optimized. Elsewhere a row only says whose code follows.
bool marks_statements(const Die& function, std::span<const Row> rows);

/// Where the function has stored its parameters.
ImageAddress end_of_prologue(const Die& function);

}  // namespace utracefs::probes::dwarf
