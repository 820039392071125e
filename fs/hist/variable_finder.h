#pragma once

#include <optional>
#include <string_view>

#include "fs/hist/hist_plan.h"
#include "fs/model/event_file.h"

namespace utracefs::fs {

class HistCatalog;

/// A plan that is being built, with all that its names can refer to.
struct HistDraft {
  HistCatalog& catalog;
  EventFile& file;
  const HistCommand& command;
  HistErrors& errors;
  HistPlan plan;
};

/// `[GROUP.EVENT.]NAME`.
struct QualifiedName {
  /// A name with fewer than two dots has no event.
  explicit QualifiedName(std::string_view text);

  /// Whether it names no event, or this one.
  bool may_be_in(const Event& candidate) const;

  std::string_view event;  ///< `GROUP.EVENT`, or empty.
  std::string_view name;
};

/// The file of `GROUP.EVENT` in the draft's instance, or null.
EventFile* find_event_file(const HistDraft& draft, std::string_view event);

/// Finds a variable of another histogram, and adds a reference to it to the plan.
///
/// Without an `event` it looks in the events of the onmatch actions, and then in the whole
/// instance. The name must be unique there.
std::optional<Expression> refer_to_variable(HistDraft& draft, std::string_view event,
                                            std::string_view name);

/// An expression that reads `variable` from that index in Evaluation::variables.
Expression read_variable(const HistVariable& variable, std::size_t index);

}  // namespace utracefs::fs
