#include "fs/hist/variable_finder.h"

#include <algorithm>

#include "fs/hist/hist_catalog.h"
#include "fs/model/instance.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

std::string dotted_name(const Event& event) { return event.group() + '.' + event.name(); }

/// The variables called `name` in the draft's instance, on the events for which `wanted` holds.
template <typename Wanted>
std::vector<HistReference> variables_called(const HistDraft& draft, std::string_view name,
                                            Wanted wanted) {
  std::vector<HistReference> found;
  for (Histogram* histogram : draft.catalog.linked()) {
    if (&histogram->file().instance() != &draft.file.instance()) continue;
    const auto variable = histogram->plan().find_variable(name);
    if (variable && wanted(dotted_name(histogram->file().event()))) {
      found.push_back({histogram, *variable, false, {}});
    }
  }
  return found;
}

std::optional<HistReference> find_variable(HistDraft& draft, std::string_view event,
                                           std::string_view name) {
  auto found = variables_called(draft, name, [&](std::string_view candidate) {
    if (!event.empty()) return candidate == event;
    return std::ranges::any_of(draft.command.actions, [&](const ActionCommand& action) {
      return action.handler == ActionCommand::Handler::kOnMatch && action.subject == candidate;
    });
  });
  if (found.empty() && event.empty()) {
    found = variables_called(draft, name, [](std::string_view) { return true; });
  }
  if (found.size() > 1) {
    draft.errors.note(draft.errors.at(name,
                                      "Variable name not unique, need to use fully qualified name "
                                      "(subsys.event.var) for variable"));
  }
  if (found.size() != 1) return std::nullopt;
  return found.front();
}

}  // namespace

QualifiedName::QualifiedName(std::string_view text) : name(text) {
  if (const auto last = cut(cut(text, ".").tail.value_or(""), ".").tail) {
    name = *last;
    event = text.substr(0, text.size() - name.size() - 1);
  }
}

bool QualifiedName::may_be_in(const Event& candidate) const {
  return event.empty() || event == dotted_name(candidate);
}

EventFile* find_event_file(const HistDraft& draft, std::string_view event) {
  const auto [group, name] = cut(event, ".");
  Instance& instance = draft.file.instance();
  Event* found = instance.registry().find(group, name.value_or(""));
  return found == nullptr ? nullptr : &instance.file(*found);
}

std::optional<Expression> refer_to_variable(HistDraft& draft, std::string_view event,
                                            std::string_view name) {
  auto reference = find_variable(draft, event, name);
  if (!reference) return std::nullopt;
  if (!event.empty()) reference->qualifier = std::string(event) + '.';
  std::vector<HistReference>& references = draft.plan.references;
  const auto known = std::ranges::find_if(references, [&](const HistReference& other) {
    return other.owner == reference->owner && other.variable == reference->variable;
  });
  const auto index = static_cast<std::size_t>(known - references.begin());
  if (index == kMaxHistVariables) return std::nullopt;
  if (index == references.size()) references.push_back(*reference);

  Expression expression =
      read_variable(reference->owner->plan().variables[reference->variable], index);
  if (const std::string& qualifier = references[index].qualifier; !qualifier.empty()) {
    expression.label = expression.text.insert(0, qualifier);
  }
  return expression;
}

Expression read_variable(const HistVariable& variable, std::size_t index) {
  Expression expression;
  expression.operation = Expression::Operation::kVariable;
  expression.type = variable.expression.type;
  expression.in_usecs = variable.expression.in_usecs;
  expression.field = variable.expression.field;
  expression.argument = index;
  expression.label = variable.name;
  expression.text = '$' + variable.name;
  return expression;
}

}  // namespace utracefs::fs
