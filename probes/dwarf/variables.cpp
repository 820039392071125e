#include "probes/dwarf/variables.h"

#include <fmt/core.h>

#include <set>

#include "probes/base/text.h"
#include "probes/dwarf/names.h"
#include "probes/dwarf/types.h"

namespace utracefs::probes::dwarf {
namespace {

constexpr std::string_view kNoSuchVariable = "is no variable that can be seen from there";

void add_own_variables(const Die& scope, std::vector<Die>& variables) {
  for (const Die& child : scope.children()) {
    if (child.tag() == DW_TAG_GNU_formal_parameter_pack) {
      for (const Die& packed : child.children()) variables.push_back(packed);
    } else if (child.tag() == DW_TAG_formal_parameter ||
               (child.tag() == DW_TAG_variable && !child.has_own(DW_AT_declaration))) {
      variables.push_back(child);
    }
  }
}

/// In the order of the source. A copy leaves out those that are static or optimized out.
std::vector<Die> variables_of(const Die& scope) {
  std::vector<Die> own;
  add_own_variables(scope, own);
  if (scope.origin() == scope) return own;
  std::vector<Die> variables;
  add_own_variables(scope.origin(), variables);
  for (const Die& copy : own) {
    const auto original = std::ranges::find(variables, copy.origin());
    if (original != variables.end()) {
      *original = copy;
    } else {
      variables.insert(copy.origin() == copy ? variables.end() : variables.begin(), copy);
    }
  }
  return variables;
}

bool is_at_fixed_address(const Storage& storage) {
  const auto steps = storage[0].formula.steps();
  return storage[0].kind == Piece::Kind::kMemory && steps.size() == 1 &&
         steps[0].op == Formula::Op::kAddress;
}

}  // namespace

std::vector<Die> parameters_of(const Die& function) {
  std::vector<Die> parameters = variables_of(function);
  std::erase_if(parameters, [](const Die& die) { return die.tag() != DW_TAG_formal_parameter; });
  return parameters;
}

std::vector<Die> Variables::in_scope() const {
  std::vector<Die> variables;
  for (auto scope = site_.scopes.rbegin(); scope != site_.scopes.rend(); ++scope) {
    std::vector<Die> own = variables_of(*scope);
    std::erase_if(own, [](const Die& die) { return die.name().empty(); });
    variables.insert(variables.end(), own.begin(), own.end());
    if (scope->tag() != DW_TAG_lexical_block) break;
  }
  return variables;
}

Object Variables::local(const Die& variable) {
  Object object{frame_.storage_of(variable), variable.type()};
  const bool comes_later = site_.starts_call || (site_.line != 0 && variable.line() >= site_.line);
  if (comes_later && variable.tag() == DW_TAG_variable && !is_at_fixed_address(object.storage)) {
    object.storage = {Piece::missing("is not set yet")};
  }
  return object;
}

bool Variables::is_available(const Die& variable) {
  const Object object = local(variable);
  if (scalar_type(peel(object.type)) && object.storage[0].kind != Piece::Kind::kPointsTo) {
    return static_cast<bool>(objects_.value_of(object));
  }
  return std::ranges::any_of(
      object.storage, [](const Piece& piece) { return piece.kind != Piece::Kind::kMissing; });
}

Result<Object> Variables::find(const std::string& name) {
  if (name == "$retval") return result();
  if (site_.scopes.empty()) {
    return unavailable("cannot be found, since no debug information gives the scope of that code");
  }
  if (name.starts_with("$arg")) return integer_argument(std::string_view(name).substr(4));
  const std::vector<Die> variables = in_scope();
  // One that is declared further down does not hide an outer one yet.
  Die later;
  for (const Die& variable : variables) {
    if (variable.name() != name) continue;
    if (site_.line == 0 || variable.line() < site_.line || variable.tag() != DW_TAG_variable) {
      return local(variable);
    }
    later = variable;
  }
  if (later) return local(later);
  for (const Die& variable : variables) {
    if ((variable.name() == "this" || variable.name() == "__closure") &&
        objects_.has_member(variable.type(), name)) {
      return objects_.access(local(variable), {Expression::Access::Kind::kArrow, name});
    }
  }
  return global(name);
}

Result<Object> Variables::global(std::string_view name) {
  const auto namesakes = index_.find(Index::Kind::kVariable, name, keep_going_);
  UTRACEFS_TRY(namesakes);
  const Die owner = site_.owner();
  std::string scope = name.starts_with("::") || namesakes->empty() ? "" : owner.scoped_name();
  if (name.starts_with("::")) name.remove_prefix(2);
  std::vector<std::pair<std::string, Die>> named;
  for (const Die& die : *namesakes) named.emplace_back(die.scoped_name(), die);

  // From the function's own namespace outwards. A unit's own variable hides any other's.
  for (bool is_last = false; !is_last;) {
    const std::size_t end = scope.rfind("::");
    is_last = end == std::string::npos;
    scope.resize(is_last ? 0 : end);
    const std::string wanted = is_last ? std::string(name) : fmt::format("{}::{}", scope, name);
    std::map<int, std::vector<Object>> by_rank;
    for (const auto& [whole, die] : named) {
      if (whole != wanted) continue;
      const bool is_near =
          die.origin().unit() == owner.origin().unit() || die.file() == owner.file();
      const Object object{frame_.storage_of(die), die.type()};
      const bool is_gone = object.storage[0].kind == Piece::Kind::kMissing;
      by_rank[(is_near                    ? 0
               : die.flag(DW_AT_external) ? 2
                                          : 4) +
              (is_gone ? 1 : 0)]
          .push_back(object);
    }
    if (by_rank.empty()) continue;
    const std::vector<Object>& best = by_rank.begin()->second;
    if (std::ranges::any_of(best, [&](const Object& other) {
          return other.storage[0].formula != best[0].storage[0].formula;
        })) {
      return unavailable("is not unique: several files have a static variable of that name");
    }
    return best[0];
  }
  return unavailable(kNoSuchVariable);
}

Result<Object> Variables::result() {
  const Die function = site_.owner();
  if (!function) return unavailable("has no type, since no debug information describes that code");
  if (!function.type()) return unavailable("does not exist, since the function returns void");
  const Symbol* symbol = index_.files().image().symbol_at(site_.address);
  if ((symbol != nullptr && role_of(symbol->name).may_drop_result) ||
      function.number(DW_AT_calling_convention) == DW_CC_nocall) {
    return unavailable(
        "may be optimized out, since the compiler changed how the function is called");
  }
  return Object{result_storage(function, function.type()), function.type()};
}

Result<Object> Variables::integer_argument(std::string_view number) {
  const Die function = site_.owner();
  std::uint64_t seen = 0;
  for (const Die& parameter : parameters_of(function)) {
    const auto scalar = scalar_type(peel(parameter.type()));
    if (!scalar || peel(function.type()).is_class()) break;
    if (scalar->kind == ValueType::Kind::kFloat || std::to_string(++seen) != number) continue;
    return local(parameter);
  }
  return unavailable("has no meaning in this copy of the function; name the parameter");
}

Error Variables::refuse(std::string_view what, const Error& why) {
  if (why.code == EINTR) return why;
  Error error{why.message == kNoSuchVariable ? ENOENT : EINVAL,
              fmt::format("{} {}", printable(what), why.message)};
  if (why.message.starts_with("has ") || site_.scopes.empty()) return error;
  std::vector<std::string> available;
  std::set<std::string_view> seen;
  for (const Die& variable : in_scope()) {
    if (seen.insert(variable.name()).second && is_available(variable)) {
      available.push_back(printable(variable.name()));
    }
  }
  error.message += "; available: " + list_some(available);
  return error;
}

Result<Value> Variables::evaluate(const Expression& expression) {
  std::string text = expression.variable;
  Result<Object> object = find(text);
  for (const Expression::Access& access : expression.accesses) {
    if (object) object = objects_.access(*object, access);
    if (!object) break;
    text += access.kind == Expression::Access::Kind::kIndex
                ? fmt::format("[{}]", access.index)
                : (access.kind == Expression::Access::Kind::kArrow ? "->" : ".") + access.member;
  }
  if (!object) return refuse(text, object.error());
  // `$argN` is the argument's register, which for a reference holds an address.
  if (text.starts_with("$arg") && expression.accesses.empty() && is_reference(peel(object->type))) {
    const Result<Formula> address = frame_.read(object->storage, 0, 64);
    return address ? Result<Value>(Value{{}, *address}) : refuse(text, address.error());
  }
  Result<Value> value = objects_.value_of(*std::move(object));
  if (!value) return refuse(text, value.error());
  if (value->widened(8).too_long() || (value->length && value->length->too_long())) {
    return refuse(text, unavailable("takes too many steps to compute"));
  }
  value->from_entry = on_return_ && expression.variable != "$retval";
  return value;
}

}  // namespace utracefs::probes::dwarf
