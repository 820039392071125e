#include "probes/engine/modules/typing.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "probes/base/text.h"

namespace utracefs::probes {
namespace {

using TypeKind = ValueType::Kind;

/// As a definition would have it.
std::string spell_value_type(const ValueType& type) {
  if (type.kind == TypeKind::kText) return "string";
  const std::string item = fmt::format("{}{}", type.letter(), type.size * 8);
  return type.count != 0 ? fmt::format("{}[{}]", item, type.count) : item;
}

bool enumerators_agree(const ValueType& field, const ValueType& value) {
  const std::map<std::uint64_t, std::string> shown(field.enumerators.begin(),
                                                   field.enumerators.end());
  const std::map<std::uint64_t, std::string> meant(value.enumerators.begin(),
                                                   value.enumerators.end());
  return std::ranges::all_of(shown, [&](const auto& entry) {
    const auto other = meant.find(entry.first);
    return other != meant.end() && other->second == entry.second;
  });
}

bool shows_rightly(const ValueType& field, const ValueType& value) {
  if (!enumerators_agree(field, value)) return false;
  if (!field.is_integer() || !value.is_integer()) {
    return spell_value_type(field) == spell_value_type(value);
  }
  if (value.kind == TypeKind::kSigned) return field.kind == value.kind && field.size >= value.size;
  return field.size >= value.size + (field.kind == TypeKind::kSigned ? 1 : 0);
}

/// What is wrong with the type that the user gave, or "".
std::string_view misfit(const FetchArg& arg, const Value& value) {
  const bool is_float = value.is_number() && value.type.kind == TypeKind::kFloat;
  if (arg.store != FetchArg::Store::kValue || !arg.loads.empty()) {
    return value.is_number() && (is_float || value.bits != 64) ? "which is no address" : "";
  }
  if (!value.is_number()) return "so it is no number";
  const bool wants_float = arg.typing == FetchArg::Typing::kGivenFloat;
  if (is_float != wants_float || (is_float && arg.size != value.type.size)) {
    return "and is not converted";
  }
  return "";
}

}  // namespace

ValueType common_type(std::span<const ValueType> types) {
  ValueType common = types.front();
  for (const ValueType& type : types) {
    if (!common.is_integer() || !type.is_integer() || shows_rightly(common, type)) continue;
    common.enumerators.clear();
    if (shows_rightly(common, type)) continue;
    const ValueType plain{type.kind, type.size};
    common = shows_rightly(plain, common) ? plain : ValueType{TypeKind::kSigned, 8};
  }
  return common;
}

Result<void> check_fit(const FetchArg& arg, const Value& value) {
  if (arg.source != FetchArg::Source::kExpression) return {};
  const auto refuse = [&](std::string_view why) {
    return Error{
        EINVAL,
        fmt::format("{} is {} there, {}", printable(arg.text), spell_value_type(value.type), why),
        Cause::kOther, arg.origin + 1};
  };
  if (arg.typing != FetchArg::Typing::kTaken) {
    const std::string_view why = misfit(arg, value);
    return why.empty() ? Result<void>() : refuse(why);
  }
  if (shows_rightly(arg.type, value.type)) return {};
  return refuse(fmt::format("which its field of {}{} would show wrongly; give it a type",
                            spell_value_type(arg.type),
                            arg.type.enumerators.empty() ? "" : " with other names"));
}

}  // namespace utracefs::probes
