#include "fs/probe/argument.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "fs/text/scan.h"
#include "probes/arch/names.h"
#include "probes/arch/source.h"
#include "probes/dwarf/expression.h"

namespace utracefs::fs {
namespace {

using probes::FetchArg;
using probes::Register;
using TypeStyle = ArgumentType::Style;

constexpr std::string_view kTextField = "__data_loc char[]";
constexpr std::string_view kTextFormat = R"(\"%s\")";
constexpr std::array<ArgumentType, 19> kArgumentTypes = {{
    {"u8", TypeStyle::kUnsigned, 1, "u8", "%u"},
    {"u16", TypeStyle::kUnsigned, 2, "u16", "%u"},
    {"u32", TypeStyle::kUnsigned, 4, "u32", "%u"},
    {"u64", TypeStyle::kUnsigned, 8, "u64", "%Lu"},
    {"s8", TypeStyle::kSigned, 1, "s8", "%d"},
    {"s16", TypeStyle::kSigned, 2, "s16", "%d"},
    {"s32", TypeStyle::kSigned, 4, "s32", "%d"},
    {"s64", TypeStyle::kSigned, 8, "s64", "%Ld"},
    {"x8", TypeStyle::kHex, 1, "u8", "0x%x"},
    {"x16", TypeStyle::kHex, 2, "u16", "0x%x"},
    {"x32", TypeStyle::kHex, 4, "u32", "0x%x"},
    {"x64", TypeStyle::kHex, 8, "u64", "0x%Lx"},
    {"char", TypeStyle::kChar, 1, "u8", "'%c'"},
    {"symbol", TypeStyle::kSymbol, 8, "u64", "%pS"},
    {"string", TypeStyle::kString, 4, kTextField, kTextFormat},
    {"ustring", TypeStyle::kString, 4, kTextField, kTextFormat},
    {"symstr", TypeStyle::kSymbolText, 4, kTextField, kTextFormat},
    // The tools that read `format` know no floating point, so they get the bits.
    {"f32", TypeStyle::kFloat, 4, "float", "0x%x"},
    {"f64", TypeStyle::kFloat, 8, "double", "0x%Lx"},
}};

constexpr std::size_t kMaxArraySize = 64;
constexpr std::uint64_t kMaxStackSlot = 2048;
/// Linux compiles an argument to at most this many steps, and that bounds its nesting.
constexpr int kMaxFetchSteps = 15;
constexpr std::string_view kTooDeepMessage = "Dereference is too much nested";

/// Cuts at the colon before the type, which is not one of a name such as `ns::total`.
auto cut_type(std::string_view expression) {
  const bool may_have_scope = expression.find_first_of("%\"") == std::string_view::npos;
  std::size_t from = 0;
  while (may_have_scope && expression.find("::", from) == expression.find(':', from) &&
         expression.find(':', from) != std::string_view::npos) {
    from = expression.find(':', from) + 2;
  }
  auto parts = cut(expression.substr(from), ":");
  parts.head = expression.substr(0, from + parts.head.size());
  return parts;
}

bool is_comm_variable(std::string_view text) { return text == "$comm" || text == "$COMM"; }

/// Every view that it handles is part of the expression, which is how errors find their column.
class ArgumentParser {
 public:
  ArgumentParser(std::string_view expression, ArgumentContext context)
      : expression_(expression), context_(context) {}

  Result<Argument> parse() {
    const bool has_members =
        expression_.find("->") != std::string_view::npos ||
        (expression_.find('.') != std::string_view::npos && is_letter(expression_[0]));
    if (expression_.size() > (has_members ? kMaxNamedExpressionLength : kMaxExpressionLength)) {
      return error(expression_, "Argument expression is too long", E2BIG);
    }
    if (expression_.empty()) return error(expression_, "No argument expression");
    const auto [value, type] = cut_type(expression_);
    type_text_ = type.value_or(expression_.substr(0, 0));
    if (type) UTRACEFS_TRY(parse_array_size());
    UTRACEFS_TRY(choose_type(value, type.has_value()));
    UTRACEFS_TRY(parse_value(value));
    caret_shift_ += outermost_brace_;
    UTRACEFS_TRY(choose_store());
    choose_typing(type.has_value());
    argument_.expression = expression_;
    return std::move(argument_);
  }

 private:
  /// What the outermost part of the value is, which decides the types that it can have.
  enum class Form : std::uint8_t {
    kValue,
    kNamed,
    kStackPointer,
    kImmediate,
    kText,
    kMemory,
    kUserMemory
  };

  Error error(std::string_view where, std::string_view message, int code = EINVAL) const {
    return {code, std::string(message), Cause::kOther,
            static_cast<int>(where.data() - expression_.data()) + caret_shift_};
  }
  static std::string_view end_of(std::string_view text) { return text.substr(text.size()); }
  bool in_memory() const { return form_ == Form::kMemory || form_ == Form::kUserMemory; }

  Result<void> parse_array_size() {
    const auto [element, rest] = cut(type_text_, "[");
    if (!rest) return {};
    const auto [digits, suffix] = cut(*rest, "]");
    if (!suffix) return error(end_of(digits), "Array is not closed");
    if (!suffix->empty()) return error(*suffix, "Array has wrong suffix");
    const std::uint64_t size = parse_unsigned(digits).value_or(0);
    if (size == 0 || size > UINT32_MAX) return error(digits, "Invalid array size");
    if (size > kMaxArraySize) return error(digits, "Array number is too big");
    argument_.array_size = fetch().count = static_cast<std::uint8_t>(size);
    type_text_ = element;
    return {};
  }

  Result<void> choose_type(std::string_view value, bool is_given) {
    std::string name(is_given ? type_text_ : value == "$duration" ? "u64" : "x64");
    if (is_comm_variable(value) || value.starts_with("\\\"")) {
      if (is_given && (name != "string" || argument_.array_size != 0)) {
        return error(type_text_, "$comm and immediate-string only accepts string type");
      }
      name = "string";
    } else if (name.starts_with('b')) {
      const auto bits = parse_unsigned(cut(type_text_, "/").tail.value_or(""));
      name = "u" + std::to_string(bits.value_or(0));
    }
    argument_.type = find_argument_type(name);
    if (argument_.type == nullptr || (context_.in_file && name == "symstr")) {
      return error(type_text_, "Unknown type is specified");
    }
    return {};
  }

  Result<void> parse_value(std::string_view text) {
    const char first = text.empty() ? '\0' : text.front();
    if (first == '+' || first == '-') return parse_dereference(text);
    steps_ = 1;
    if (first == '$') return parse_variable(text);
    if (first == '%') return parse_register(text);
    if (first == '@') return parse_global(text);
    if (first == '\\') return parse_immediate(text.substr(1));
    if (is_letter(first) || first == '_' || text.starts_with("::")) return parse_named(text);
    return error(text, "Invalid fetch argument");
  }

  Result<void> parse_named(std::string_view text) {
    if (context_.in_file) return error(text, kNoTypesMessage);
    const Result<probes::Expression> parsed = probes::parse_expression(text);
    if (!parsed) return error(text.substr(parsed.error().column), parsed.error().message);
    fetch().source = FetchArg::Source::kExpression;
    fetch().text = text;
    argument_.name = parsed->field_name();
    form_ = Form::kNamed;
    return {};
  }

  Result<void> parse_all_parameters(std::string_view text) {
    if (context_.in_file) return error(text, kNoTypesMessage);
    if (text != expression_) return error(text, "$arg* takes no type, and cannot be dereferenced");
    fetch().source = FetchArg::Source::kParameters;
    form_ = Form::kNamed;
    return {};
  }

  void choose_typing(bool has_type) {
    const bool is_float = argument_.type->style == TypeStyle::kFloat;
    if (is_float) fetch().typing = FetchArg::Typing::kGivenFloat;
    if (form_ == Form::kNamed && !has_type) fetch().typing = FetchArg::Typing::kOpen;
    if (is_float && form_ == Form::kValue && fetch().source == FetchArg::Source::kReturnValue) {
      fetch().source = FetchArg::Source::kVector;
    }
  }

  Result<void> parse_dereference(std::string_view text) {
    const bool is_negative = text.front() == '-';
    auto [digits, rest] = cut(text.substr(1), "(");
    if (!rest) return error(text, "Dereference needs a brace");
    const bool is_user = skip_prefix(digits, "u");
    const auto offset = parse_signed((is_negative ? "-" : "") + std::string(digits));
    if (!offset) return error(text, "Invalid dereference offset");
    if (is_user) --caret_shift_;
    const int shift_inside = caret_shift_;
    const std::size_t close = rest->rfind(')');
    if (close == std::string_view::npos) {
      return error(end_of(*rest), "Dereference brace is not closed");
    }
    const std::string_view inner = rest->substr(0, close);
    UTRACEFS_TRY(parse_value(inner));
    caret_shift_ = shift_inside;
    outermost_brace_ = static_cast<int>(inner.data() - expression_.data());
    if (form_ == Form::kText) return error(inner, "$comm can not be dereferenced");
    if (++steps_ > kMaxFetchSteps) return error(inner, kTooDeepMessage);
    if (in_memory()) fetch().loads.push_back(fetch().offset);
    fetch().offset = *offset;
    form_ = is_user ? Form::kUserMemory : Form::kMemory;
    return {};
  }

  Result<void> parse_variable(std::string_view text) {
    if (const std::string_view variable = cut(text, "-.[").head; variable == "$retval") {
      if (!context_.on_return) return error(text, "$retval is not available on probe");
      if (variable != text) return parse_named(text);
      fetch().source = FetchArg::Source::kReturnValue;
      return {};
    }
    if (text == "$duration") return parse_duration(text);
    if (is_comm_variable(text)) {
      fetch().source = FetchArg::Source::kComm;
      form_ = Form::kText;
      return {};
    }
    if (text == "$stack") {
      use_register(probes::kStackPointer);
      form_ = Form::kStackPointer;
      return {};
    }
    if (text == "$arg*") return parse_all_parameters(text);
    if (const auto slot = numbered(text, "$stack")) {
      if (*slot > kMaxStackSlot && !context_.in_file) return error(text, "Invalid stack number");
      use_register(probes::kStackPointer);
      fetch().loads.push_back(static_cast<std::int64_t>(*slot * sizeof(std::uint64_t)));
      return {};
    }
    if (const auto number = numbered(text, "$arg")) {
      if (*number == 0 || *number > kMaxStackSlot) return error(text, "Invalid argument number");
      if (context_.at_marker) return parse_named(text);
      if (context_.in_file || context_.is_mid_function) {
        return error(text, "$arg* can be used only on function entry or exit");
      }
      fetch().source = FetchArg::Source::kArgument;
      fetch().number = *number;
      return {};
    }
    return error(text, "Invalid $-variable specified");
  }

  Result<void> parse_duration(std::string_view text) {
    if (!context_.on_return) return error(text, "$duration is only available on a return probe");
    const ArgumentType& type = *argument_.type;
    if (text.data() != expression_.data() || type.size != 8 || type_text_.starts_with('b')) {
      return error(text, "$duration is a number of nanoseconds, of 64 bits");
    }
    fetch().source = FetchArg::Source::kDuration;
    return {};
  }

  static std::optional<std::uint64_t> numbered(std::string_view text, std::string_view prefix) {
    if (!skip_prefix(text, prefix) || text.starts_with('+')) return std::nullopt;
    return parse_unsigned(text, 10);
  }

  Result<void> parse_register(std::string_view text) {
    if (!context_.has_registers) return error(text, "Invalid fetch argument");
    // Only its type says how much of it is meant. Without one it is refused, as on Linux.
    if (const auto number = numbered(text.substr(1), probes::convention::kVectorName);
        number && *number < probes::convention::kVectorRegisters && !type_text_.empty()) {
      fetch().source = FetchArg::Source::kVector;
      fetch().number = *number;
      return {};
    }
    const auto* name = std::ranges::find(probes::kRegisterNames, text.substr(1));
    if (name == probes::kRegisterNames.end()) return error(text, "Invalid register name");
    use_register(static_cast<Register>(name - probes::kRegisterNames.begin()));
    return {};
  }

  void use_register(Register reg) {
    fetch().source = FetchArg::Source::kRegister;
    fetch().reg = reg;
  }

  Result<void> parse_global(std::string_view text) {
    std::string_view operand = text.substr(1);
    form_ = Form::kMemory;
    ++steps_;
    if (!operand.empty() && is_digit(operand.front())) {
      const auto address = parse_unsigned(operand);
      if (!address) return error(text, "Invalid memory address");
      fetch().number = *address;
      return {};
    }
    if (skip_prefix(operand, "+")) {
      if (!context_.in_file) return error(text, "File offset is not available with kprobe");
      const auto offset = parse_signed(operand);
      if (!offset) return error(text, "Invalid file offset value");
      fetch().source = FetchArg::Source::kFileOffset;
      fetch().number = static_cast<std::uint64_t>(*offset);
      return {};
    }
    if (context_.in_file) return error(text, "Symbol is not available with uprobe");
    const std::string_view symbol = cut(operand, "+-").head;
    operand.remove_prefix(symbol.size());
    const auto offset = operand.empty() ? 0 : parse_signed(operand);
    if (!offset) return error(text, "Invalid memory address");
    ++steps_;
    fetch().source = FetchArg::Source::kSymbol;
    fetch().text = symbol;
    fetch().number = static_cast<std::uint64_t>(*offset);
    return {};
  }

  Result<void> parse_immediate(std::string_view text) {
    if (skip_prefix(text, "\"")) {
      if (!text.ends_with('"')) return error(end_of(text), "String is not closed with '\"'");
      fetch().source = FetchArg::Source::kText;
      fetch().text = text.substr(0, text.size() - 1);
      form_ = Form::kText;
      return {};
    }
    std::optional<std::uint64_t> value = parse_unsigned(text);
    if (text.starts_with('-')) value = parse_signed(text);
    if (!value) return error(text, "Invalid immediate value");
    fetch().number = *value;
    form_ = Form::kImmediate;
    return {};
  }

  Result<void> choose_store() {
    const TypeStyle style = argument_.type->style;
    const bool is_array = argument_.array_size != 0;
    // A variable that is to be a string or an array stands for its address.
    const bool reads_memory = in_memory() || (form_ == Form::kNamed && is_array);
    if (style == TypeStyle::kSymbolText && form_ != Form::kValue && form_ != Form::kNamed &&
        form_ != Form::kMemory) {
      return error(type_text_, "Symbol String doesn't accept data/userdata");
    }
    const bool is_string = style == TypeStyle::kString;
    const bool fits = is_string ? form_ != Form::kValue && form_ != Form::kStackPointer
                                : !is_array || (reads_memory && style != TypeStyle::kSymbolText);
    if (!fits) return error(type_text_, "String accepts only memory argument");

    if (is_string) {
      fetch().store = is_array ? FetchArg::Store::kStringArray : FetchArg::Store::kString;
    } else {
      fetch().store = reads_memory ? FetchArg::Store::kMemory : FetchArg::Store::kValue;
      if (style != TypeStyle::kSymbolText) fetch().size = argument_.type->size;
    }
    if (type_text_.starts_with('b')) UTRACEFS_TRY(parse_bitfield());

    const bool stores_apart = style == TypeStyle::kSymbolText || (is_string && is_array);
    for (const bool takes_a_step : {stores_apart, is_array, fetch().bit_width != 0}) {
      if (takes_a_step) ++steps_;
    }
    if (steps_ > kMaxFetchSteps) return error(type_text_, kTooDeepMessage);
    return {};
  }

  Result<void> parse_bitfield() {
    const auto [width_text, offset_text] = cut(cut(type_text_.substr(1), "/").head, "@");
    const auto width = parse_unsigned(width_text);
    const auto offset = parse_unsigned(offset_text.value_or(""));
    const std::uint64_t bits = std::uint64_t{8} * argument_.type->size;
    if (!width || !offset || *width == 0 || *width > bits || *offset > bits - *width) {
      return error(type_text_, "Invalid bitfield");
    }
    fetch().bit_width = static_cast<std::uint8_t>(*width);
    fetch().bit_offset = static_cast<std::uint8_t>(*offset);
    return {};
  }

  FetchArg& fetch() { return argument_.fetch; }

  static constexpr std::string_view kNoTypesMessage = "BTF is not available or not supported";

  std::string_view expression_;
  ArgumentContext context_;
  std::string_view type_text_;
  Argument argument_;
  Form form_ = Form::kValue;
  int steps_ = 0;
  // Linux's caret leaves out the `u` of a dereference. For a type that does not suit the value, it
  // moves on by the column of the outermost brace. Tools compare carets, so these do the same.
  int caret_shift_ = 0;
  int outermost_brace_ = 0;
};

}  // namespace

const ArgumentType* find_argument_type(std::string_view name) {
  const auto* type = std::ranges::find(kArgumentTypes, name, &ArgumentType::name);
  return type == kArgumentTypes.end() ? nullptr : type;
}

bool is_reserved_field(std::string_view name) {
  static constexpr std::array<std::string_view, 9> kNames = {
      "common_type", "common_flags",   "common_preempt_count", "common_pid", "common_tgid",
      "__probe_ip",  "__probe_ret_ip", "__probe_func",         kFaultsField};
  return std::ranges::count(kNames, name) != 0;
}

Result<Argument> parse_argument(std::string_view expression, ArgumentContext context) {
  return ArgumentParser(expression, context).parse();
}

}  // namespace utracefs::fs
