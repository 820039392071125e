#include "probes/dwarf/types.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "probes/arch/source.h"

namespace utracefs::probes::dwarf {
namespace {

constexpr std::size_t kMaxEnumerators = 4096;

bool is_signed_encoding(const Die& type) {
  const auto encoding = type.number(DW_AT_encoding);
  return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

void add_enumerators(const Die& enumeration, ValueType& type) {
  for (const Die& each : enumeration.children()) {
    const auto value = each.number(DW_AT_const_value);
    if (each.tag() != DW_TAG_enumerator || !value) continue;
    if (type.enumerators.size() == kMaxEnumerators) break;
    const std::uint64_t beyond = type.size < 8 ? ~std::uint64_t{0} << type.size * 8 : 0;
    type.enumerators.emplace_back(*value & ~beyond, each.name());
  }
}

std::string spell_type(const Die& type, int depth) {
  if (!type) return "void";
  if (depth == kMaxNesting) return "...";
  const auto inner = [&] { return spell_type(type.type(), depth + 1); };
  const bool is_c = !type.is_class() || type.unit().number(DW_AT_language) < DW_LANG_C_plus_plus ||
                    type.unit().number(DW_AT_language) == DW_LANG_C99 ||
                    type.unit().number(DW_AT_language) == DW_LANG_C11;
  const std::string name(type.name());
  switch (type.tag()) {
    case DW_TAG_structure_type:
      return (is_c ? "struct " : "") + (name.empty() ? "{...}" : name);
    case DW_TAG_union_type:
      return (is_c ? "union " : "") + (name.empty() ? "{...}" : name);
    case DW_TAG_enumeration_type:
      return "enum " + (name.empty() ? "{...}" : name);
    case DW_TAG_pointer_type:
      return name.empty() ? inner() + '*' : name;
    case DW_TAG_reference_type:
      return inner() + '&';
    case DW_TAG_rvalue_reference_type:
      return inner() + "&&";
    case DW_TAG_const_type:
      return type.type().tag() == DW_TAG_pointer_type ? inner() + " const" : "const " + inner();
    case DW_TAG_subroutine_type:
      return inner() + "(...)";
    case DW_TAG_array_type: {
      std::string text = inner();
      for (const auto& length : dimensions(type)) {
        text += length ? fmt::format("[{}]", *length) : "[]";
      }
      return text;
    }
    default:
      return name.empty() ? inner() : name;
  }
}

/// Which words of a small result hold integers.
class ResultWords {
 public:
  /// Returns false if the type may be returned in another way.
  bool add(const Die& declared, std::uint64_t offset) {
    const Die type = peel(declared);
    if (--entries_left_ < 0 || offset >= 128) return false;
    if (const auto scalar = scalar_type(type)) {
      if (scalar->kind != ValueType::Kind::kFloat) is_integer[offset / 64] = true;
      return true;
    }
    if (type.tag() == DW_TAG_array_type && !type.flag(DW_AT_GNU_vector)) {
      const std::uint64_t step = size_of(type.type()).value_or(0);
      for (std::uint64_t at = 0; step != 0 && at < size_of(type); at += step) {
        if (!add(type.type(), offset + at * 8)) return false;
      }
      return step != 0;
    }
    if (!type.is_class() || type.has_own(DW_AT_declaration)) return false;
    const bool is_vouched_for = type.number(DW_AT_calling_convention) == DW_CC_pass_by_value;
    for (const Die& child : type.children()) {
      if (!is_vouched_for && may_hinder_copying(type, child)) return false;
      if (!is_data_member(child) && child.tag() != DW_TAG_inheritance) continue;
      const auto at = member_offset(child);
      const std::uint64_t size = scalar_type(peel(child.type())) ? *size_of(child.type()) : 1;
      const bool is_packed = at && !child.has_own(DW_AT_bit_size) && *at % (size * 8) != 0;
      if (!at || is_packed || !add(child.type(), offset + *at)) return false;
    }
    return true;
  }

  std::array<bool, 2> is_integer{};

 private:
  /// A class with a destructor or a copy constructor of its own is returned in memory. gcc does not
  /// say which classes those are.
  static bool may_hinder_copying(const Die& type, const Die& member) {
    if (member.tag() != DW_TAG_subprogram) return member.flag(DW_AT_artificial);
    if (member.flag(DW_AT_artificial) || member.number(DW_AT_defaulted) == DW_DEFAULTED_in_class) {
      return false;
    }
    if (member.name().starts_with('~')) return true;
    if (!type.name().starts_with(member.name())) return false;
    for (const Die& parameter : member.children()) {
      const Die taken = peel(parameter.type());
      if (is_reference(taken) && peel(taken.type()) == type) return true;
    }
    return false;
  }

  int entries_left_ = 256;
};

}  // namespace

Die peel(Die type) {
  for (int i = 0; i < kMaxNesting; ++i) {
    const int tag = type.tag();
    if (type.has_own(DW_AT_signature)) {
      type = type.follow(DW_AT_signature);
    } else if (tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
               tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type) {
      type = type.type();
    } else {
      return type;
    }
  }
  return {};
}

bool is_reference(const Die& type) {
  return type.tag() == DW_TAG_reference_type || type.tag() == DW_TAG_rvalue_reference_type;
}

std::optional<std::uint64_t> size_of(const Die& declared) {
  std::uint64_t count = 1;
  Die type = peel(declared);
  for (int i = 0; i < kMaxNesting && type.tag() == DW_TAG_array_type; ++i) {
    for (const auto& length : dimensions(type)) {
      if (!length) return std::nullopt;
      count *= *length;
    }
    type = peel(type.type());
  }
  if (type.tag() == DW_TAG_pointer_type || is_reference(type)) return count * sizeof(void*);
  auto size = type.number(DW_AT_byte_size);
  if (!size && type.tag() == DW_TAG_enumeration_type)
    size = peel(type.type()).number(DW_AT_byte_size);
  return size ? std::optional(count * *size) : std::nullopt;
}

std::string type_name(const Die& type) { return spell_type(type, 0); }

std::optional<ValueType> scalar_type(const Die& type) {
  using Kind = ValueType::Kind;
  if (type.tag() == DW_TAG_pointer_type || is_reference(type)) return ValueType{};
  const std::uint64_t size = size_of(type).value_or(0);
  if (!std::has_single_bit(size) || size > 8) return std::nullopt;
  ValueType scalar{is_signed_encoding(type) ? Kind::kSigned : Kind::kUnsigned,
                   static_cast<std::uint8_t>(size)};
  if (type.tag() == DW_TAG_enumeration_type) {
    if (is_signed_encoding(peel(type.type()))) scalar.kind = Kind::kSigned;
    add_enumerators(type, scalar);
    return scalar;
  }
  switch (type.tag() == DW_TAG_base_type ? type.number(DW_AT_encoding).value_or(0) : 0) {
    case DW_ATE_float:
      scalar.kind = Kind::kFloat;
      return size >= 4 ? std::optional(scalar) : std::nullopt;
    case DW_ATE_signed:
    case DW_ATE_signed_char:
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_boolean:
    case DW_ATE_UTF:
      return scalar;
    default:
      return std::nullopt;
  }
}

bool is_character(const Die& type) { return type.name() == "char" && size_of(type) == 1; }

std::vector<std::optional<std::uint64_t>> dimensions(const Die& array) {
  std::vector<std::optional<std::uint64_t>> lengths;
  for (const Die& range : array.children()) {
    if (range.tag() != DW_TAG_subrange_type) continue;
    const auto last = range.number(DW_AT_upper_bound);
    lengths.push_back(last ? *last + 1 : range.number(DW_AT_count));
  }
  if (lengths.empty()) lengths.emplace_back();
  return lengths;
}

bool is_data_member(const Die& die) {
  return die.tag() == DW_TAG_member && !die.has_own(DW_AT_declaration);
}

std::optional<std::uint64_t> member_offset(const Die& member) {
  if (const auto bits = member.number(DW_AT_data_bit_offset)) return bits;
  auto location = member.attribute(DW_AT_data_member_location);
  auto bytes = location ? member.number(DW_AT_data_member_location) : 0;
  Dwarf_Op* ops = nullptr;
  std::size_t count = 0;
  if (!bytes && dwarf_getlocation(&*location, &ops, &count) == 0 && count == 1 &&
      ops->atom == DW_OP_plus_uconst) {
    bytes = ops->number;
  }
  if (!bytes) return std::nullopt;
  // The older way counts from the highest bit of the word that holds the field.
  const auto from_top = member.number(DW_AT_bit_offset);
  if (!from_top) return *bytes * 8;
  const auto word = member.number(DW_AT_byte_size).value_or(size_of(member.type()).value_or(0));
  return (*bytes + word) * 8 - *from_top - member.number(DW_AT_bit_size).value_or(0);
}

std::optional<TextLayout> text_layout(const Die& type) {
  const std::string_view name = type.name();
  // Its layout is part of libstdc++'s ABI, and clang leaves the definition to the library.
  if (name.starts_with("basic_string<char,")) {
    const std::vector<Die> scopes = type.declaration().ancestors();
    if (!scopes.empty() && scopes.back().name() == "__cxx11") return TextLayout{0, 8};
  }
  if (!name.starts_with("basic_string_view<char,") && name != "&str" && name != "&mut str") {
    return std::nullopt;
  }
  std::optional<std::uint64_t> address;
  std::optional<std::uint64_t> length;
  for (const Die& member : type.children()) {
    if (!is_data_member(member)) continue;
    (peel(member.type()).tag() == DW_TAG_pointer_type ? address : length) = member_offset(member);
  }
  if (!address || !length) return std::nullopt;
  return TextLayout{*address / 8, *length / 8};
}

Storage result_storage(const Die& function, const Die& declared) {
  const Die type = peel(declared);
  Storage unknown{Piece::missing("is returned in a way that the debug information leaves open")};
  const std::uint64_t size = size_of(type).value_or(0);
  const bool is_rust = function.is_rust();
  if (is_rust && !scalar_type(type) && !text_layout(type)) return unknown;
  if (type.is_class() && !is_rust &&
      (size > 16 || type.number(DW_AT_calling_convention) == DW_CC_pass_by_reference ||
       type.name().starts_with("basic_string<"))) {
    return {{Piece::Kind::kMemory, Formula::in(convention::kResultRegisters[0])}};
  }
  ResultWords words;
  if (size > 16 || !words.add(type, 0)) return unknown;
  Storage storage;
  unsigned integers = 0;
  unsigned floats = 0;
  for (const bool is_integer : words.is_integer) {
    storage.push_back({Piece::Kind::kComputed,
                       is_integer ? Formula::in(convention::kResultRegisters[integers++])
                                  : Formula::in_vector(floats++, 0),
                       0, 64});
  }
  return storage;
}

}  // namespace utracefs::probes::dwarf
