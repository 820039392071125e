#include "fs/filter/filter.h"

#include <optional>
#include <string>
#include <utility>

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

Error filter_error(int code, std::string message, std::size_t column) {
  return {code, std::move(message), Cause::kOther, static_cast<int>(column)};
}

/// Linux reports unpaired quotes and parentheses before any other fault, each with its own errno.
Result<void> check_pairs(std::string_view text) {
  std::vector<std::size_t> open;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"' || text[at] == '\'') {
      const std::size_t close = text.find(text[at], at + 1);
      if (close == std::string_view::npos) return filter_error(ESRCH, "Missing matching quote", at);
      at = close;
    } else if (text[at] == '(') {
      open.push_back(at);
    } else if (text[at] == ')') {
      if (open.empty()) return filter_error(EPERM, "Too few '('", at);
      open.pop_back();
    }
  }
  if (!open.empty()) return filter_error(ENOENT, "Too many '('", open.back());
  return {};
}

}  // namespace

/// Recursive descent, which leaves each jump open until the step that it leads to is known.
class Filter::Compiler {
 public:
  Compiler(std::string_view text, const FilterScope& scope) : text_(text), scope_(scope) {}

  Result<Filter> compile() {
    const Result<Exits> exits = read_chain(Join::kOr);
    UTRACEFS_TRY(exits);
    if (position_ < text_.size()) return unexpected();
    lead_to((*exits)[1], filter_.steps_.size());
    lead_to((*exits)[0], filter_.steps_.size() + 1);
    return std::move(filter_);
  }

 private:
  struct Jump {
    std::size_t step;
    std::size_t outcome;
  };
  /// The open jumps of a part of the filter: those taken if it fails, and if it holds.
  using Exits = std::array<std::vector<Jump>, 2>;
  enum class Join : std::uint8_t { kOr, kAnd };

  void lead_to(const std::vector<Jump>& jumps, std::size_t step) {
    for (const Jump& jump : jumps) filter_.steps_[jump.step].next.at(jump.outcome) = step;
  }

  std::string_view peek() {
    position_ = text_.size() - trim_front(text_.substr(position_)).size();
    return text_.substr(position_);
  }

  bool take(std::string_view token) {
    if (!peek().starts_with(token)) return false;
    position_ += token.size();
    return true;
  }

  Error unexpected() const {
    return filter_error(EPERM, "Too many terms in predicate expression", position_);
  }

  Result<Exits> read_chain(Join join) {
    const std::size_t decisive = join == Join::kOr ? 1 : 0;
    Exits exits;
    do {
      lead_to(exits.at(1 - decisive), filter_.steps_.size());
      Result<Exits> part = join == Join::kOr ? read_chain(Join::kAnd) : read_operand();
      UTRACEFS_TRY(part);
      exits.at(1 - decisive) = std::move(part->at(1 - decisive));
      for (const Jump& jump : part->at(decisive)) exits.at(decisive).push_back(jump);
    } while (take(join == Join::kOr ? "||" : "&&"));
    return exits;
  }

  Result<Exits> read_operand() {
    bool negated = false;
    while (!peek().starts_with("!=") && !peek().starts_with("!~") && take("!")) negated = !negated;
    Result<Exits> exits = take("(") ? read_group() : read_step();
    if (exits && negated) std::swap((*exits)[0], (*exits)[1]);
    return exits;
  }

  Result<Exits> read_group() {
    if (++depth_ > kMaxFilterNesting) {
      const std::string limit = std::to_string(kMaxFilterNesting);
      return filter_error(E2BIG, "Too many nested '(' (" + limit + " max)", position_ - 1);
    }
    Result<Exits> exits = read_chain(Join::kOr);
    --depth_;
    if (exits && !take(")")) return unexpected();
    return exits;
  }

  Result<Exits> read_step() {
    const std::size_t step = filter_.steps_.size();
    if (peek().empty()) {
      return filter_error(EINVAL, step == 0 ? "No filter found" : "Meaningless filter expression",
                          position_);
    }
    Result<Predicate> predicate = parse_predicate(text_, position_, scope_);
    UTRACEFS_TRY(predicate);
    filter_.steps_.push_back({*std::move(predicate)});
    return Exits{{{{step, 0}}, {{step, 1}}}};
  }

  std::string_view text_;
  const FilterScope& scope_;
  std::size_t position_ = 0;
  std::size_t depth_ = 0;
  Filter filter_;
};

Result<Filter> Filter::parse(std::string_view text, const FilterScope& scope) {
  UTRACEFS_TRY(check_pairs(text));
  if (text.find_first_not_of("() \t\n\v\f\r") == std::string_view::npos) return Error{};
  return Compiler(text, scope).compile();
}

probes::Sieve::Condition Filter::tests(const HitFields& fields) const {
  using Kind = probes::Sieve::Test::Kind;
  probes::Sieve::Condition tests;
  for (const auto& [predicate, next] : steps_) {
    probes::Sieve::Test& test = tests.emplace_back();
    test = {Kind::kUnknown, {}, predicate.low, predicate.span, next};
    std::optional<probes::Sieve::Value> value;
    if (predicate.subject == Predicate::Subject::kCpu) value = HitFields::cpu();
    if (predicate.subject == Predicate::Subject::kField) value = fields.find(predicate.field);
    if (!value) continue;
    test.value = *value;
    if (predicate.test == Predicate::Test::kAnyBit) test.kind = Kind::kAnyBit;
    if (predicate.test != Predicate::Test::kInRange) continue;
    test.kind = Kind::kInRange;
    if (predicate.negated) std::swap(test.next[0], test.next[1]);
  }
  return tests;
}

bool Filter::matches(const Record& record) const {
  std::size_t at = 0;
  while (at < steps_.size()) {
    const Step& step = steps_[at];
    at = step.predicate.holds(record) ? step.next[1] : step.next[0];
  }
  return at == steps_.size();
}

}  // namespace utracefs::fs
