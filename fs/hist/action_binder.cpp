#include "fs/hist/action_binder.h"

#include <algorithm>
#include <utility>

#include "fs/hist/hist_catalog.h"
#include "fs/hist/term_parser.h"
#include "fs/model/instance.h"
#include "fs/synthetic/synthetic_command.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

/// Notes the errors, since the caller has more to say or somewhere else to look.
std::optional<Expression> own_field(HistDraft& draft, std::string_view name) {
  Result<Expression> field = parse_term(draft, name, ExpressionRole::kVariable);
  if (field) return *std::move(field);
  draft.errors.note(field.error());
  draft.errors.note(draft.errors.at(name, "Couldn't parse field variable"));
  return std::nullopt;
}

bool have_same_keys(const HistPlan& a, const HistPlan& b) {
  return std::ranges::equal(a.keys, b.keys, [](const Expression& x, const Expression& y) {
    return x.field.type == y.field.type && x.field.is_signed == y.field.is_signed;
  });
}

/// Adds a histogram like `model` that keeps `field` in `variable`.
Result<void> add_helper(HistDraft& draft, const Histogram& model, std::string_view variable,
                        std::string_view field) {
  if (HistCatalog::is_full(model.file())) return Error{ENOSPC, {}};
  HistPlan plan;
  plan.keys = model.plan().keys;
  plan.comm_slot = model.plan().comm_slot ? std::optional(plan.shape.texts++) : std::nullopt;
  plan.values = {model.plan().values.front()};
  plan.sort.emplace_back();
  plan.clock = model.plan().clock;
  plan.shape.numbers = plan.set_flags_index() + 1;

  const HistCommand no_command;
  HistDraft helper{draft.catalog, model.file(), no_command, draft.errors, std::move(plan)};
  Result<Expression> value = parse_term(helper, field, ExpressionRole::kVariable);
  UTRACEFS_TRY(value);
  const std::size_t slot = helper.plan.add_slot(value->type);
  helper.plan.variables.push_back({std::string(variable), *std::move(value), slot});

  auto table = std::make_shared<HistTable>(model.table().capacity(), helper.plan.shape);
  draft.catalog
      .add(std::make_unique<Histogram>(model.file(), std::move(helper.plan), model.condition(),
                                       std::move(table)))
      .is_helper = true;
  return {};
}

Result<Expression> field_of_other_event(HistDraft& draft, std::string_view event,
                                        std::string_view field) {
  const EventFile* file = find_event_file(draft, event);
  if (file == nullptr) return draft.errors.at(field, "Event file not found");
  const HistList& candidates = HistCatalog::of(*file);
  const auto model = std::ranges::find_if(
      candidates, [&](const auto& other) { return have_same_keys(other->plan(), draft.plan); });
  if (model == candidates.end()) {
    return draft.errors.at(field, "Matching event histogram not found");
  }
  const std::string variable = "synthetic_" + std::string(field);
  std::optional<Expression> reference = refer_to_variable(draft, event, variable);
  if (!reference) {
    if (const auto added = add_helper(draft, **model, variable, field); !added) {
      draft.errors.note(added.error());
      return draft.errors.at(field, "Couldn't create histogram for field");
    }
    reference = refer_to_variable(draft, event, variable);
  }
  if (!reference) return draft.errors.at(field, "Couldn't find synthetic variable");
  return *std::move(reference);
}

Result<Expression> bind_parameter(HistDraft& draft, const ActionCommand& action,
                                  const QualifiedName& parameter) {
  const bool may_be_own = parameter.may_be_in(draft.file.event());
  std::string_view event = parameter.event;
  if (event.empty() && action.handler == ActionCommand::Handler::kOnMatch) event = action.subject;

  std::string_view name = parameter.name;
  if (skip_prefix(name, "$")) {
    if (const auto own = draft.plan.find_variable(name); own && may_be_own) {
      return read_variable(draft.plan.variables[*own], HistPlan::kFirstOwn + *own);
    }
    if (auto reference = refer_to_variable(draft, event, name)) return *std::move(reference);
    return draft.errors.at(name, "Couldn't find param");
  }
  if (auto field = may_be_own ? own_field(draft, name) : std::nullopt) return *std::move(field);
  if (event.empty()) return Error{};
  return field_of_other_event(draft, event, name);
}

bool fits_field(const Expression& value, const Field& field) {
  if (is_stack_field(field)) return value.type == Expression::Type::kStack;
  if (field.kind == Field::Kind::kDynamicString) return value.type == Expression::Type::kString;
  if (field.kind == Field::Kind::kFixedString) {
    return value.type == Expression::Type::kString && value.field.size == field.size;
  }
  if (value.type != Expression::Type::kNumber) return false;
  if (value.field.type == field.type) return true;
  // Linux takes a field that is passed without a variable for unsigned, so that must fit too.
  const bool is_bare = value.operation != Expression::Operation::kVariable;
  return value.field.size == field.size &&
         (value.field.is_signed == field.is_signed || (is_bare && !field.is_signed));
}

Result<void> bind_trace(HistDraft& draft, HistAction& action) {
  const std::string& name = action.command.event;
  Event* event = draft.file.instance().registry().find(kSyntheticGroup, name);
  if (event != nullptr) {
    action.event = std::dynamic_pointer_cast<SyntheticEvent>(event->shared_from_this());
  }
  if (!action.event) return draft.errors.at(name, "Couldn't find synthetic event");

  const std::vector<Field>& fields = action.event->format().fields;
  for (const std::string& text : action.command.parameters) {
    const QualifiedName parameter(text);
    if (parameter.event.empty() && cut(text, ".").tail) return Error{};
    Result<Expression> value = bind_parameter(draft, action.command, parameter);
    UTRACEFS_TRY(value);
    const std::size_t position = action.parameters.size();
    if (position == fields.size() || !fits_field(*value, fields[position])) {
      return draft.errors.at(parameter.name, "Param type doesn't match synthetic event field type");
    }
    action.parameters.push_back(*std::move(value));
  }
  if (action.parameters.size() != fields.size()) {
    return draft.errors.at(name, "Param count doesn't match synthetic event field count");
  }
  return {};
}

Result<void> bind_save(HistDraft& draft, const HistAction& action) {
  if (!draft.plan.saved.empty()) {
    return draft.errors.at("", "Can't have more than one save() action per hist", EEXIST);
  }
  for (const std::string& name : action.command.parameters) {
    std::optional<Expression> field = own_field(draft, name);
    if (!field) return draft.errors.at(name, "Couldn't create field variable");
    const std::size_t slot = draft.plan.add_slot(field->type);
    draft.plan.saved.push_back({name, *std::move(field), slot});
  }
  return {};
}

Result<void> bind_watched(HistDraft& draft, HistAction& action) {
  std::string_view name = action.command.subject;
  if (!skip_prefix(name, "$")) {
    return draft.errors.at(name, "For onmax(x) or onchange(x), x must be a variable");
  }
  const auto variable = draft.plan.find_variable(name);
  if (!variable) return draft.errors.at(name, "Couldn't find onmax or onchange variable");
  if (draft.plan.variables[*variable].expression.type != Expression::Type::kNumber) {
    return draft.errors.at(name, "For onmax(x) or onchange(x), x must be a number");
  }
  action.watched = *variable;
  action.slot = draft.plan.add_slot(Expression::Type::kNumber);
  return {};
}

}  // namespace

Result<void> bind_actions(HistDraft& draft) {
  for (HistAction& action : draft.plan.actions) {
    if (action.command.handler != ActionCommand::Handler::kOnMatch) {
      UTRACEFS_TRY(bind_watched(draft, action));
    }
    if (action.command.kind == ActionCommand::Kind::kTrace) UTRACEFS_TRY(bind_trace(draft, action));
    if (action.command.kind == ActionCommand::Kind::kSave) UTRACEFS_TRY(bind_save(draft, action));
  }
  return {};
}

}  // namespace utracefs::fs
