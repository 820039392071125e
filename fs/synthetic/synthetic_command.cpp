#include "fs/synthetic/synthetic_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

constexpr std::string_view kDataLocation = "__data_loc ";
constexpr const char* kSyntheticUsage = "Command must be of the form: <name> field[;field] ...";

struct ScalarType {
  std::string_view name;
  std::uint32_t size;
  std::string_view conversion;
};

constexpr std::array<ScalarType, 17> kScalarTypes{{
    {"s8", 1, "%d"},
    {"s16", 2, "%d"},
    {"s32", 4, "%d"},
    {"s64", 8, "%lld"},
    {"u8", 1, "%u"},
    {"u16", 2, "%u"},
    {"u32", 4, "%u"},
    {"u64", 8, "%llu"},
    {"char", 1, "%d"},
    {"int", 4, "%d"},
    {"long", 8, "%ld"},
    {"unsigned char", 1, "%u"},
    {"unsigned int", 4, "%u"},
    {"unsigned long", 8, "%lu"},
    {"bool", 1, "%d"},
    {"pid_t", 4, "%d"},
    {"gfp_t", 4, "%x"},
}};

const ScalarType* find_scalar_type(std::string_view name) {
  const auto* type = std::ranges::find(kScalarTypes, name, &ScalarType::name);
  return type == kScalarTypes.end() ? nullptr : type;
}

/// The N of `char[N]`, or 0 for `char[]`.
std::optional<std::uint64_t> string_size(std::string_view type) {
  const auto [digits, rest] = cut(cut(type, "[").tail.value_or(""), "]");
  if (rest != "" || digits.size() > 3) return std::nullopt;
  const auto size = digits.empty() ? 0 : parse_unsigned(digits);
  return size > kStringRoom ? std::nullopt : size;
}

void make_dynamic(Field& field, Field::Kind kind) {
  field.type.insert(0, kDataLocation);
  field.size = sizeof(std::uint64_t);
  field.kind = kind;
}

/// Takes `[unsigned] TYPE NAME[[N]]` off the front of `words`.
Result<Field> take_synthetic_field(std::span<const std::string_view>& words,
                                   const SyntheticCommand& command) {
  Field field;
  if (words[0] == "unsigned") {
    if (words.size() < 3) return command.error("Incomplete type", words[0]);
    field.type = "unsigned ";
    words = words.subspan(1);
  }
  if (words.size() < 2) return command.error("Invalid field", words[0]);
  const std::string_view type = words[0];
  const std::string_view declarator = words[1];
  words = words.subspan(2);

  field.name = cut(declarator, "[").head;
  if (!is_identifier(field.name)) return command.error("Illegal name", declarator);
  const std::string_view array = declarator.substr(field.name.size());
  field.type.append(type).append(array);

  if (const ScalarType* scalar = find_scalar_type(field.type)) {
    field.size = scalar->size;
  } else if (field.type.find("char[") != std::string::npos) {
    const auto size = string_size(field.type);
    if (!size && array.empty()) return command.error("Invalid type", type);
    if (!size) return command.error("Invalid array specification", declarator);
    field.size = static_cast<std::uint32_t>(*size);
    field.kind = Field::Kind::kFixedString;
    if (*size == 0) make_dynamic(field, Field::Kind::kDynamicString);
  } else if (field.type.find("long[") != std::string::npos) {
    make_dynamic(field, Field::Kind::kArray);
  } else {
    return command.error("Invalid type", type);
  }
  field.is_signed = !field.type.starts_with('u') && field.type != "gfp_t";
  return field;
}

std::string synthetic_print_format(const std::vector<Field>& fields) {
  std::string conversions;
  std::string arguments;
  for (const Field& field : fields) {
    const ScalarType* scalar = find_scalar_type(field.type);
    conversions += fmt::format("{}{}={}", conversions.empty() ? "" : ", ", field.name,
                               scalar != nullptr ? scalar->conversion : "%s");
    if (field.kind == Field::Kind::kDynamicString) {
      arguments += ", __get_str(" + field.name + ")";
    } else if (is_stack_field(field)) {
      arguments += ", __get_stacktrace(" + field.name + ")";
    } else {
      arguments += ", REC->" + field.name;
    }
  }
  return '"' + conversions + '"' + arguments;
}

/// `definition` is the part of `text` from the name on.
Result<SyntheticCommand> split_definition(std::string_view text, std::string_view definition) {
  const auto [name, fields] = cut(definition, " \t");
  const SyntheticCommand command{text, name, fields.value_or("")};
  if (!fields || name.empty() || split_words(cut(definition, ";").head).size() < 3) {
    return command.error(kSyntheticUsage, "");
  }
  if (!is_identifier(name)) return command.error("Illegal name", name);
  return command;
}

}  // namespace

Error SyntheticCommand::error(const char* message, std::string_view word, int code) const {
  return {code, message, Cause::kOther, static_cast<int>(text.find(word))};
}

Result<SyntheticCommand> parse_synthetic_command(std::string_view text) {
  return split_definition(text, text);
}

Result<SyntheticCommand> parse_dynamic_synthetic_command(std::string_view text) {
  std::string_view definition = text;
  if (!skip_prefix(definition, "s:")) return Error{};
  if (!cut(text, " \t").tail) return Error{EINVAL, kSyntheticUsage};
  if (cut(definition, "/").tail && !skip_prefix(definition, "synthetic/")) {
    return Error{EINVAL,
                 "Command must be of the form: s or -:[synthetic/]<name> field[;field] ..."};
  }
  return split_definition(text, definition);
}

Result<EventFormat> parse_synthetic_fields(const SyntheticCommand& command) {
  EventFormat format;
  std::uint32_t offset = EventFormat::kCommonSize;
  for (const std::string_view declarations : split(command.fields, ';')) {
    const std::vector<std::string_view> all_words = split_words(declarations);
    for (std::span<const std::string_view> words = all_words; !words.empty();) {
      Result<Field> field = take_synthetic_field(words, command);
      UTRACEFS_TRY(field);
      if (format.fields.size() == kMaxSyntheticFields) return command.error("Too many fields", "");
      field->offset = offset;
      offset += field->kind == Field::Kind::kFixedString ? kStringRoom : sizeof(std::uint64_t);
      format.fields.push_back(*std::move(field));
    }
  }
  if (format.fields.empty()) return command.error(kSyntheticUsage, "");
  format.print_format = synthetic_print_format(format.fields);
  return format;
}

std::string synthetic_fields_text(const EventFormat& format) {
  std::string text;
  for (const Field& field : format.fields) {
    std::string_view type = field.type;
    skip_prefix(type, kDataLocation);
    text += fmt::format("{}{} {}", text.empty() ? "" : "; ", type, field.name);
  }
  return text;
}

bool is_stack_field(const Field& field) {
  return field.kind == Field::Kind::kArray && field.type.starts_with(kDataLocation) &&
         field.type.find("long[") != std::string::npos;
}

}  // namespace utracefs::fs
