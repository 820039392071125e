#include "fs/hist/hist_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace utracefs::fs {
namespace {

template <typename Items, typename Text>
std::string comma_list(const Items& items, Text text_of) {
  std::string list;
  for (const auto& item : items) list.append(text_of(item)).append(",");
  if (!list.empty()) list.pop_back();
  return list;
}

std::string plain_text(const Expression& expression) { return expression.text; }

std::string typed_text(const Expression& expression) {
  return fmt::format("{} {} {}", expression.field.type, expression.field.size, expression.text);
}

std::string listed_key(const Expression& key) {
  const bool is_stack_field =
      key.type == Expression::Type::kStack && key.operation == Expression::Operation::kField;
  return is_stack_field ? key.label + ".stacktrace" : key.text;
}

std::string listed_variables(const HistPlan& plan, std::string (*text_of)(const Expression&)) {
  if (plan.variables.empty()) return "";
  return ':' + comma_list(plan.variables, [&](const HistVariable& variable) {
           return variable.name + '=' + text_of(variable.expression);
         });
}

std::string listed_sort(const HistPlan& plan) {
  return ":sort=" + comma_list(plan.sort, [&](const HistSortKey& key) {
           return (key.is_key ? plan.keys : plan.values)[key.index].text +
                  (key.descending ? ".descending" : "");
         });
}

}  // namespace

std::optional<std::size_t> HistPlan::find_variable(std::string_view wanted) const {
  const auto found = std::ranges::find(variables, wanted, &HistVariable::name);
  if (found == variables.end()) return std::nullopt;
  return static_cast<std::size_t>(found - variables.begin());
}

bool HistPlan::uses(Expression::Operation operation) const {
  const auto has = [&](const Expression& expression) { return expression.uses(operation); };
  return std::ranges::any_of(keys, has) || std::ranges::any_of(values, has) ||
         std::ranges::any_of(variables, has, &HistVariable::expression) ||
         std::ranges::any_of(saved, has, &HistVariable::expression) ||
         std::ranges::any_of(actions, [&](const HistAction& action) {
           return std::ranges::any_of(action.parameters, has);
         });
}

bool HistPlan::takes_snapshots() const {
  return std::ranges::any_of(actions, [](const HistAction& action) {
    return action.command.kind == ActionCommand::Kind::kSnapshot;
  });
}

bool HistPlan::is_linked() const {
  return !name.empty() || !variables.empty() || !references.empty() || !actions.empty();
}

bool HistPlan::has_variables() const {
  return !variables.empty() || !references.empty() ||
         std::ranges::any_of(actions, [](const HistAction& each) { return each.event != nullptr; });
}

std::string HistPlan::text(std::size_t size) const {
  std::string out = name.empty() ? "hist" : "hist:name=" + name;
  out += ":keys=" + comma_list(keys, listed_key);
  out += ":vals=" + comma_list(std::span(values).subspan(hides_hitcount ? 1 : 0), plain_text);
  out += listed_variables(*this, plain_text) + listed_sort(*this);
  out += fmt::format(":size={}", size);
  if (uses(Expression::Operation::kTimestamp)) out += ":clock=" + clock;
  if (hides_hitcount) out += ":nohitcount";
  for (const HistAction& action : actions) out += ':' + action.command.text();
  return out;
}

std::string HistPlan::signature() const {
  std::string out = fmt::format("{}:{}:{}{}{}", name, comma_list(keys, typed_text),
                                comma_list(values, typed_text), listed_variables(*this, typed_text),
                                listed_sort(*this));
  for (const HistAction& action : actions) out += ':' + action.command.canonical_text();
  return out;
}

}  // namespace utracefs::fs
