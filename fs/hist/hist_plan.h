#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fs/hist/expression.h"
#include "fs/hist/hist_command.h"
#include "fs/hist/hist_table.h"

namespace utracefs::fs {

class Histogram;

/// A value that each entry keeps under a name.
struct HistVariable {
  std::string name;
  Expression expression;
  /// Its index among the entry's numbers or, if it is no number, among its texts.
  std::size_t slot = 0;
};

/// A variable of another histogram, which is looked up by this one's key.
struct HistReference {
  /// Outlives the histograms that refer to it.
  Histogram* owner = nullptr;
  std::size_t variable = 0;
  /// Whether reading it unsets it, so that one start pairs with one end.
  bool consumes = false;
  /// `GROUP.EVENT.` if its first mention has that. All its mentions are listed alike.
  std::string qualifier;
};

struct HistAction {
  ActionCommand command;
  /// For onmax and onchange: which of the plan's variables, and where its last value is kept.
  std::size_t watched = 0;
  std::size_t slot = 0;
  /// For a trace action.
  std::shared_ptr<SyntheticEvent> event;
  std::vector<Expression> parameters;
};

struct HistSortKey {
  bool is_key = false;  ///< Whether `index` is of `keys`, not of `values`.
  std::size_t index = 0;
  bool descending = false;
};

/// What a histogram does with a record of one event.
///
/// An entry's numbers are the sums of `values`, a word of flags for the variables that are set, and
/// then the slots. Evaluation::variables has the references, then from kFirstOwn the variables.
struct HistPlan {
  static constexpr std::size_t kFirstOwn = kMaxHistVariables;

  std::size_t set_flags_index() const { return values.size(); }
  std::size_t add_slot(Expression::Type type) {
    return type == Expression::Type::kNumber ? shape.numbers++ : shape.texts++;
  }
  std::optional<std::size_t> find_variable(std::string_view wanted) const;
  /// Whether any of its expressions has that operation.
  bool uses(Expression::Operation operation) const;
  bool takes_snapshots() const;
  /// Whether it has anything to do with another histogram or event.
  bool is_linked() const;

  /// Whether it keeps or reads variables, as Linux counts them: an action's parameters are some.
  bool has_variables() const;

  /// The trigger as it is listed, up to its filter, for a table of `size` entries.
  std::string text(std::size_t size) const;
  /// Equal for two commands that mean the same histogram, filters aside.
  std::string signature() const;

  std::string name;
  std::string clock;
  bool hides_hitcount = false;
  /// As on Linux, one `.usecs` sets the unit of all its timestamps.
  bool timestamps_in_usecs = false;
  std::vector<Expression> keys;
  std::vector<Expression> values;  ///< The first is the hit count.
  std::vector<HistVariable> variables;
  std::vector<HistReference> references;
  std::vector<HistSortKey> sort;
  std::vector<HistAction> actions;
  std::vector<HistVariable> saved;  ///< The fields of the save() action.
  std::optional<std::size_t> comm_slot;
  HistTable::Shape shape;
};

}  // namespace utracefs::fs
