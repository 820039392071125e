#include "fs/hist/column_binder.h"

#include <algorithm>
#include <utility>

#include "fs/hist/expression_parser.h"
#include "fs/hist/hist_catalog.h"
#include "fs/hist/hist_key.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

bool groups_values(const Expression& expression) {
  return expression.modifier == Expression::Modifier::kLog2 ||
         expression.modifier == Expression::Modifier::kBuckets;
}

bool names_values(const Expression& expression) {
  return expression.modifier == Expression::Modifier::kSym ||
         expression.modifier == Expression::Modifier::kSymOffset ||
         expression.modifier == Expression::Modifier::kSyscall;
}

Result<void> copy_actions(HistDraft& draft) {
  for (const ActionCommand& action : draft.command.actions) {
    if (action.handler == ActionCommand::Handler::kOnMatch &&
        find_event_file(draft, action.subject) == nullptr) {
      return draft.errors.at(cut(action.subject, ".").tail.value_or(""),
                             "Invalid subsystem or event name");
    }
    draft.plan.actions.emplace_back().command = action;
  }
  return {};
}

Result<void> add_value(HistDraft& draft, std::string_view text) {
  if (draft.plan.values.size() == kMaxHistValues) return Error{};
  Result<Expression> value = parse_expression(draft, text, ExpressionRole::kValue);
  UTRACEFS_TRY(value);
  if (groups_values(*value) || names_values(*value) || value->type == Expression::Type::kStack) {
    return draft.errors.at(text, kBadModifier);
  }
  if (value->type == Expression::Type::kString) {
    return draft.errors.at(text, "A string can not be summed");
  }
  draft.plan.values.push_back(*std::move(value));
  return {};
}

Result<void> bind_values(HistDraft& draft) {
  UTRACEFS_TRY(add_value(draft, "hitcount"));
  std::vector<std::string_view> texts;
  if (!draft.command.values.empty()) texts = split(draft.command.values, ',');
  if (const auto implied = std::ranges::find(texts, "hitcount"); implied != texts.end()) {
    texts.erase(implied);
  }
  for (const std::string_view text : texts) UTRACEFS_TRY(add_value(draft, text));
  if (draft.command.hides_hitcount && texts.empty()) {
    return draft.errors.at("", "Non-hitcount value is required for 'nohitcount'", ENOENT);
  }
  draft.plan.shape.numbers = draft.plan.set_flags_index() + 1;
  return {};
}

bool is_defined(const HistDraft& draft, std::string_view name) {
  return draft.plan.find_variable(name) ||
         std::ranges::any_of(HistCatalog::of(draft.file), [&](const auto& other) {
           return other->plan().find_variable(name).has_value();
         });
}

Result<void> bind_variables(HistDraft& draft, HistIntent intent) {
  for (const auto& [name, text] : draft.command.assignments) {
    if (intent == HistIntent::kAdd && is_defined(draft, name)) {
      return draft.errors.at(name, "Variable already defined");
    }
    Result<Expression> expression = parse_expression(draft, text, ExpressionRole::kVariable);
    UTRACEFS_TRY(expression);
    if (groups_values(*expression)) return draft.errors.at(text, kBadModifier);
    if (expression->modifier == Expression::Modifier::kExecname) {
      expression->operation = Expression::Operation::kComm;
      expression->type = Expression::Type::kString;
      expression->field = {"char[]", "", 0, kStringRoom};
    }
    const std::size_t slot = draft.plan.add_slot(expression->type);
    draft.plan.variables.push_back({std::string(name), *std::move(expression), slot});
  }
  return {};
}

Result<void> bind_keys(HistDraft& draft) {
  HistPlan& plan = draft.plan;
  std::size_t bytes = 0;
  for (const std::string_view text : split(draft.command.keys, ',')) {
    if (plan.keys.size() == kMaxHistKeys) return Error{};
    Result<Expression> key = parse_expression(draft, text, ExpressionRole::kKey);
    UTRACEFS_TRY(key);
    if (key->uses(Expression::Operation::kVariable)) {
      return draft.errors.at(text, "Using variable references in keys not supported");
    }
    bytes += is_stack_field(key->field) ? kKeptFrames * sizeof(std::uint64_t) : key_room(*key);
    if (bytes > kMaxHistKeyBytes) return Error{};
    if (key->modifier == Expression::Modifier::kExecname) {
      plan.comm_slot = plan.add_slot(Expression::Type::kString);
    }
    plan.keys.push_back(*std::move(key));
  }
  return {};
}

std::optional<HistSortKey> find_column(const HistPlan& plan, std::string_view label) {
  for (const bool is_key : {false, true}) {
    const std::vector<Expression>& columns = is_key ? plan.keys : plan.values;
    const auto found = std::ranges::find(columns, label, &Expression::label);
    if (found != columns.end()) {
      return HistSortKey{is_key, static_cast<std::size_t>(found - columns.begin())};
    }
  }
  return std::nullopt;
}

Result<void> bind_sort(HistDraft& draft) {
  const auto texts = split(draft.command.sort.empty() ? "hitcount" : draft.command.sort, ',');
  for (const std::string_view text : texts) {
    const auto [label, direction] = cut(text, ".");
    if (label.empty()) return draft.errors.at("sort=", "Empty sort field");
    if (draft.plan.sort.size() + 1 == kMaxHistSortKeys && texts.size() > kMaxHistSortKeys) {
      return draft.errors.at("sort=", "Too many sort fields (Max = 2)");
    }
    std::optional<HistSortKey> key = find_column(draft.plan, label);
    if (!key) return draft.errors.at(label, "Sort field must be a key or a val");
    key->descending = direction == "descending";
    if (direction && !key->descending && direction != "ascending") {
      return draft.errors.at(*direction, "Invalid sort modifier");
    }
    draft.plan.sort.push_back(*key);
  }
  return {};
}

}  // namespace

Result<void> bind_columns(HistDraft& draft, HistIntent intent) {
  draft.plan.name = draft.command.name;
  draft.plan.clock = draft.command.clock;
  draft.plan.hides_hitcount = draft.command.hides_hitcount;
  UTRACEFS_TRY(copy_actions(draft));
  UTRACEFS_TRY(bind_values(draft));
  UTRACEFS_TRY(bind_variables(draft, intent));
  UTRACEFS_TRY(bind_keys(draft));
  return bind_sort(draft);
}

}  // namespace utracefs::fs
