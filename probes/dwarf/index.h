#pragma once

#include <map>
#include <vector>

#include "probes/dwarf/debug_files.h"

namespace utracefs::probes::dwarf {

/// Finds entries by name and by address. Each table is made when it is first needed.
///
/// Most entries of an optimized program are inside functions. Those of a unit are read only when a
/// function that it inlines is asked for.
class Index {
 public:
  enum class Kind : std::uint8_t {
    kCode,      ///< A function's body, or an inlined copy.
    kVariable,  ///< A definition outside any function.
    kClass,     ///< A definition.
    kAbstract,  ///< A function without code of its own, of which its unit may have copies.
  };

  explicit Index(DebugFiles& files) : files_(files) {}

  DebugFiles& files() { return files_; }
  /// The entries whose short_name is that of `name`. The first call goes through all units.
  Result<std::vector<Die>> find(Kind kind, std::string_view name, const KeepGoing& keep_going);
  /// Has find() see the functions that are defined inside others too. It does so unasked if it
  /// finds no other of that name.
  Result<void> read_all_functions(const KeepGoing& keep_going);
  /// Why find() may have missed some: a split file that could not be read.
  const std::optional<Error>& gap() const { return gap_; }
  /// The function that the code at `address` was compiled as part of.
  Result<Die> function_at(ImageAddress address);

 private:
  struct Named {
    std::size_t key;
    Die die;
    std::size_t unit;
  };
  struct Body {
    Range<ImageAddress> range;
    Die function;
  };

  Result<void> name_units(const KeepGoing& keep_going);
  Result<void> report_progress(std::size_t unit, const KeepGoing& keep_going) const;
  /// What is inside the functions of a unit, by key.
  const std::vector<Named>& inner_code(std::size_t unit);
  Result<std::vector<Die>> find_code(std::string_view name, const KeepGoing& keep_going);

  DebugFiles& files_;
  std::vector<bool> is_named_;  ///< By unit.
  bool is_sorted_ = false;
  std::vector<Named> named_;                         ///< Those outside functions, by key.
  std::map<std::size_t, std::vector<Named>> inner_;  ///< By unit.
  std::optional<Error> gap_;
  std::map<const DebugFiles::Unit*, std::vector<Body>> bodies_;  ///< Each in address order.
};

/// The blocks and inlined copies of `function` that hold `address`, from `function` inwards.
std::vector<Die> scopes_at(const Die& function, ImageAddress address);

/// The same, from `function` to `copy`, which is or is inside it.
std::vector<Die> scopes_of(const Die& function, const Die& copy);

/// All the copies that have been inlined into `function`.
std::vector<Die> copies_in(const Die& function);

}  // namespace utracefs::probes::dwarf
