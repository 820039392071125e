#include "fs/filter/predicate_parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "fs/text/cpu_list.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

enum class Comparison : std::uint8_t {
  kGlob,
  kNotEqual,
  kEqual,
  kAtMost,
  kLess,
  kAtLeast,
  kGreater,
  kAnyBit,
};

/// A spelling comes before any that is a prefix of it.
constexpr std::array<std::pair<std::string_view, Comparison>, 8> kComparisons{{
    {"~", Comparison::kGlob},
    {"!=", Comparison::kNotEqual},
    {"==", Comparison::kEqual},
    {"<=", Comparison::kAtMost},
    {"<", Comparison::kLess},
    {">=", Comparison::kAtLeast},
    {">", Comparison::kGreater},
    {"&", Comparison::kAnyBit},
}};

constexpr std::size_t kMaxFilterNumber = 23;
constexpr const char* kIllegalOperation = "Illegal operation for field type";
constexpr const char* kInvalidOperator = "Invalid operator";
constexpr const char* kInvalidValue = "Invalid value (did you forget quotes)?";
constexpr const char* kOperandTooLong = "Operand too long";

class PredicateParser {
 public:
  PredicateParser(std::string_view text, std::size_t position, const FilterScope& scope)
      : size_(text.size()), rest_(text.substr(position)), scope_(scope) {}

  std::size_t position() const { return size_ - rest_.size(); }

  Result<Predicate> parse() {
    UTRACEFS_TRY(read_subject());
    skip_prefix(rest_, ".ustring");
    const bool is_function = skip_prefix(rest_, ".function");
    UTRACEFS_TRY(read_comparison());
    UTRACEFS_TRY(is_function ? read_function() : read_value());
    return std::move(predicate_);
  }

 private:
  /// Linux's caret stands one place past the fault.
  Error fail(const char* message, std::size_t back = 0) const {
    return {EINVAL, message, Cause::kOther, static_cast<int>(position() - back + 1)};
  }

  template <typename Accept>
  std::string_view take_while(Accept accept, std::size_t from = 0) {
    while (from < rest_.size() && accept(rest_[from])) ++from;
    const std::string_view taken = rest_.substr(0, from);
    rest_.remove_prefix(from);
    return taken;
  }

  std::string_view take_number() {
    return take_while([](char c) { return is_letter(c) || is_digit(c); }, 1);
  }

  bool is_text() const {
    return predicate_.subject == Predicate::Subject::kComm ||
           predicate_.field.kind == Field::Kind::kFixedString ||
           predicate_.field.kind == Field::Kind::kDynamicString;
  }

  bool is_equality() const {
    return comparison_ == Comparison::kEqual || comparison_ == Comparison::kNotEqual;
  }

  Result<void> read_subject() {
    const std::string_view name = take_while(is_name_character);
    if (name.empty()) return Error{EPERM, {}};
    if (const Field* field = scope_.format.find(name)) {
      predicate_.field = *field;
    } else if (name == "cpu" || name == "CPU" || name == "common_cpu") {
      predicate_.subject = Predicate::Subject::kCpu;
      predicate_.field = {"int", std::string(name), 0, sizeof(int), true};
    } else if (name == "comm" || name == "COMM") {
      predicate_.subject = Predicate::Subject::kComm;
    } else {
      return fail("Field not found");
    }
    return {};
  }

  Result<void> read_comparison() {
    rest_ = trim_front(rest_);
    for (const auto& [spelling, comparison] : kComparisons) {
      if (!skip_prefix(rest_, spelling)) continue;
      comparison_ = comparison;
      predicate_.negated = comparison == Comparison::kNotEqual;
      rest_ = trim_front(rest_);
      if (rest_.empty()) return fail("Meaningless filter expression");
      return {};
    }
    return fail(kInvalidOperator);
  }

  Result<void> read_float() {
    if (comparison_ == Comparison::kGlob || comparison_ == Comparison::kAnyBit) {
      return fail(kIllegalOperation);
    }
    double constant = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), constant);
    if (error != std::errc()) return fail(kInvalidValue);
    rest_ = {end, rest_.end()};
    // Else no f32 would equal the 0.1 that it prints as.
    if (predicate_.field.size == sizeof(float)) constant = static_cast<float>(constant);
    predicate_.test = Predicate::Test::kBetween;
    predicate_.least = predicate_.greatest = constant;
    if (comparison_ == Comparison::kLess) predicate_.greatest = std::nextafter(constant, -HUGE_VAL);
    if (comparison_ == Comparison::kGreater) predicate_.least = std::nextafter(constant, HUGE_VAL);
    if (comparison_ == Comparison::kLess || comparison_ == Comparison::kAtMost)
      predicate_.least = -HUGE_VAL;
    if (comparison_ == Comparison::kGreater || comparison_ == Comparison::kAtLeast)
      predicate_.greatest = HUGE_VAL;
    return {};
  }

  Result<void> read_value() {
    if (predicate_.field.is_float && predicate_.field.kind == Field::Kind::kNumber)
      return read_float();
    if (rest_.starts_with("CPUS")) return read_cpus();
    if (rest_[0] == '"' || rest_[0] == '\'') return read_text();
    if (is_digit(rest_[0]) || rest_[0] == '-') return read_number();
    return fail(kInvalidValue);
  }

  Result<void> read_function() {
    if (predicate_.field.size != sizeof(std::uint64_t)) return fail(kIllegalOperation);
    if (!is_equality()) return fail(kInvalidOperator);
    std::optional<probes::GlobalAddress> address;
    if (is_digit(rest_[0])) {
      const std::string_view word = take_number();
      if (word.size() > kMaxFilterNumber) return fail(kOperandTooLong);
      const auto value = parse_unsigned(word);
      if (!value) return fail(kInvalidValue);
      address = probes::GlobalAddress{*value};
    } else {
      address = scope_.symbols.address_of(take_while([](char c) { return !is_space(c); }));
    }
    const auto symbol = address ? scope_.symbols.find(*address) : std::nullopt;
    if (!symbol) return fail("Function not found");
    predicate_.test = Predicate::Test::kInRange;
    predicate_.low = symbol->address.value;
    predicate_.span = std::max<std::uint64_t>(symbol->size, 1) - 1;
    return {};
  }

  Result<void> read_cpus() {
    if (is_text() || !(is_equality() || comparison_ == Comparison::kAnyBit)) {
      return fail(kIllegalOperation);
    }
    skip_prefix(rest_, "CPUS");
    if (!skip_prefix(rest_, "{")) {
      Error error = fail("Missing '{'");
      ++error.column;
      return error;
    }
    const std::string_view list = take_while([](char c) { return c != '}'; });
    if (rest_.empty()) return fail("Missing '}'");
    auto cpus = parse_cpu_list(list, scope_.cpu_count);
    if (list.empty() || !cpus) return fail("Invalid cpulist");
    skip_prefix(rest_, "}");

    if (comparison_ == Comparison::kAnyBit) {
      predicate_.test = Predicate::Test::kInCpus;
      predicate_.cpus = std::move(*cpus);
    } else if (std::ranges::count(*cpus, 1) == 1) {
      // One CPU never equals a set of any other size.
      compare_with(static_cast<std::uint64_t>(std::ranges::find(*cpus, 1) - cpus->begin()));
    }
    return {};
  }

  Result<void> read_text() {
    if (!is_equality() && comparison_ != Comparison::kGlob) return fail(kIllegalOperation);
    if (!is_text()) return fail("Expecting numeric field");
    const char quote = rest_[0];
    std::string_view text = take_while([&](char c) { return c != quote; }, 1).substr(1);
    if (rest_.empty()) return fail("Missing matching quote");
    if (text.size() > kMaxFilterString) return fail(kOperandTooLong);
    rest_.remove_prefix(1);

    predicate_.test = Predicate::Test::kEqualsText;
    if (comparison_ == Comparison::kGlob) {
      predicate_.negated = skip_prefix(text, "!");
      // Linux takes a pattern that starts with a digit literally.
      if (!text.empty() && !is_digit(text[0])) predicate_.test = Predicate::Test::kMatchesGlob;
    }
    predicate_.text = text;
    return {};
  }

  Result<void> read_number() {
    if (is_text()) return fail("Expecting string field");
    if (comparison_ == Comparison::kGlob) return fail(kIllegalOperation);
    const std::string_view word = take_number();
    if (word.size() > kMaxFilterNumber) return fail(kOperandTooLong);
    const std::optional<std::uint64_t> value =
        predicate_.field.is_signed ? std::optional<std::uint64_t>(parse_signed(word))
                                   : parse_unsigned(word);
    if (!value) return fail("Illegal integer value", word.size());
    compare_with(*value);
    return {};
  }

  /// The constant is cut to the field's width first, as on Linux.
  void compare_with(std::uint64_t constant) {
    const Field& field = predicate_.field;
    const bool is_scalar = field.size == 1 || field.size == 2 || field.size == 4 || field.size == 8;
    const bool is_cpu = predicate_.subject == Predicate::Subject::kCpu;
    if (!is_scalar || (is_cpu && comparison_ == Comparison::kAnyBit)) {
      predicate_.negated = false;
      return;
    }
    const unsigned spare_bits = 64 - (8 * field.size);
    constant <<= spare_bits;
    constant = field.is_signed
                   ? static_cast<std::uint64_t>(static_cast<std::int64_t>(constant) >> spare_bits)
                   : constant >> spare_bits;
    const std::uint64_t least = field.is_signed ? std::uint64_t{1} << 63 : 0;
    const std::uint64_t greatest = least - 1;

    predicate_.test =
        comparison_ == Comparison::kAnyBit ? Predicate::Test::kAnyBit : Predicate::Test::kInRange;
    predicate_.low = constant;
    if (comparison_ == Comparison::kAtMost || comparison_ == Comparison::kGreater) {
      predicate_.low = least;
      predicate_.span = constant - least;
      predicate_.negated = comparison_ == Comparison::kGreater;
    } else if (comparison_ == Comparison::kAtLeast || comparison_ == Comparison::kLess) {
      predicate_.span = greatest - constant;
      predicate_.negated = comparison_ == Comparison::kLess;
    }
  }

  std::size_t size_;
  std::string_view rest_;
  const FilterScope& scope_;
  Comparison comparison_ = Comparison::kEqual;
  Predicate predicate_;
};

}  // namespace

Result<Predicate> parse_predicate(std::string_view text, std::size_t& position,
                                  const FilterScope& scope) {
  PredicateParser parser(text, position, scope);
  Result<Predicate> predicate = parser.parse();
  position = parser.position();
  return predicate;
}

}  // namespace utracefs::fs
