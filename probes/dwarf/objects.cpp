#include "probes/dwarf/objects.h"

#include <fmt/core.h>

#include "probes/base/text.h"
#include "probes/dwarf/evaluate.h"
#include "probes/dwarf/types.h"

namespace utracefs::probes::dwarf {
namespace {

constexpr int kMaxClassesSearched = 1024;
constexpr std::uint64_t kMaxItems = 64;

Error of_type(const Die& type, std::string_view so) {
  return unavailable(fmt::format("has type {}, {}", printable(type_name(type)), so));
}

}  // namespace

std::vector<std::string> member_names(const Die& type) {
  std::vector<std::string> names;
  for (const Die& member : type.children()) {
    if (is_data_member(member) && !member.name().empty() && !member.flag(DW_AT_artificial)) {
      names.push_back(printable(member.name()));
    }
  }
  return names;
}

// A unit may only declare a class that another defines. C allows two of one name.
Result<Die> Objects::definition_of(const Die& declared) {
  const Die type = peel(declared);
  if (!type.is_class() || !type.has_own(DW_AT_declaration)) return type;
  const auto namesakes = index_.find(Index::Kind::kClass, type.name(), keep_going_);
  UTRACEFS_TRY(namesakes);
  const std::string wanted = type.scoped_name();
  Die found;
  for (const Die& each : *namesakes) {
    const bool is_like_found =
        found && size_of(each) == size_of(found) && member_names(each) == member_names(found);
    if (each.name() != type.name() || is_like_found || each.scoped_name() != wanted) continue;
    if (found) return of_type(type, "which has several definitions");
    found = each;
  }
  if (!found) return of_type(type, "which the debug information does not define");
  return found;
}

Result<Object> Objects::target_of(const Object& pointer) {
  const Die type = peel(pointer.type).type();
  std::uint64_t offset = pointer.offset;
  for (const Piece& piece : pointer.storage) {
    if (offset == 0 && piece.kind == Piece::Kind::kPointsTo) {
      return Object{frame_.storage_of(piece.target), type, piece.number * 8};
    }
    offset -= piece.bits;
  }
  const Result<Formula> address = frame_.read(pointer.storage, pointer.offset, 64);
  UTRACEFS_TRY(address);
  return Object{{{Piece::Kind::kMemory, *address}}, type};
}

Result<Object> Objects::without_reference(const Object& object) {
  return is_reference(peel(object.type)) ? target_of(object) : object;
}

Result<Object> Objects::access(const Object& start, const Expression::Access& access) {
  using Kind = Expression::Access::Kind;
  Result<Object> object = without_reference(start);
  UTRACEFS_TRY(object);
  if (access.kind == Kind::kIndex) return element(*std::move(object), access.index);
  if (peel(object->type).tag() == DW_TAG_pointer_type) {
    object = target_of(*object);
    UTRACEFS_TRY(object);
  } else if (access.kind == Kind::kArrow) {
    return of_type(object->type, "which is no pointer");
  }
  return member(*std::move(object), access.member);
}

Result<Object> Objects::element(Object object, std::uint64_t index) {
  const Die type = peel(object.type);
  if (type.tag() != DW_TAG_pointer_type && type.tag() != DW_TAG_array_type) {
    return of_type(object.type, "which is neither an array nor a pointer");
  }
  const Result<Die> item = definition_of(type.type());
  UTRACEFS_TRY(item);
  std::optional<std::uint64_t> step = size_of(*item);
  if (type.tag() == DW_TAG_pointer_type) {
    Result<Object> first = target_of(object);
    UTRACEFS_TRY(first);
    object = *std::move(first);
  } else {
    const auto lengths = dimensions(type);
    // An array of one item, or none, often stands for a longer one at the end of a struct.
    if (const auto length = lengths[object.dimensions]; length > 1 && index >= length) {
      return unavailable(fmt::format("has only {} items", *length));
    }
    for (std::size_t i = ++object.dimensions; i < lengths.size(); ++i) {
      step = step && lengths[i] ? std::optional(*step * *lengths[i]) : std::nullopt;
    }
    if (object.dimensions == lengths.size()) object = {object.storage, type.type(), object.offset};
  }
  if (!step) return of_type(type, "whose items have no fixed size");
  object.offset += index * *step * 8;
  return object;
}

void Objects::find_paths(const Die& declared, std::string_view name, Path& path,
                         std::vector<Path>& found) {
  if (--classes_left_ < 0 || path.size() == kMaxNesting) return;
  const Result<Die> type = definition_of(declared);
  if (!type) return;
  std::vector<Die> inner;
  for (const Die& child : type->children()) {
    const bool is_member = child.tag() == DW_TAG_member || child.tag() == DW_TAG_variable;
    // The members of Rust's tuples are called __0, and a closure's captures may start so too.
    if (is_member && (child.name() == name ||
                      (child.name().starts_with("__") && child.name().substr(2) == name &&
                       (type->is_rust() || type->name().empty())))) {
      found.push_back(path);
      found.back().push_back(child);
      return;
    }
    if (child.tag() == DW_TAG_inheritance || (is_member && child.name().empty())) {
      inner.push_back(child);
    }
  }
  for (const Die& child : inner) {
    path.push_back(child);
    find_paths(child.type(), name, path, found);
    path.pop_back();
  }
}

bool Objects::has_member(const Die& type, std::string_view name) {
  Path path;
  std::vector<Path> found;
  classes_left_ = kMaxClassesSearched;
  find_paths(peel(type).tag() == DW_TAG_pointer_type ? peel(type).type() : type, name, path, found);
  return !found.empty();
}

Result<Object> Objects::member(Object object, std::string_view name) {
  const Result<Die> type = definition_of(object.type);
  UTRACEFS_TRY(type);
  if (!type->is_class()) return of_type(object.type, "which has no members");
  Path start;
  std::vector<Path> paths;
  classes_left_ = kMaxClassesSearched;
  find_paths(*type, name, start, paths);
  if (paths.empty()) {
    return unavailable(fmt::format("has no member {}; it has: {}", printable(name),
                                   list_some(member_names(*type))));
  }
  const auto is_shared = [&](const Path& path) {
    return path.back() == paths[0].back() &&
           std::ranges::any_of(path, [](const Die& step) { return !member_offset(step); });
  };
  if (paths.size() > 1 && !std::ranges::all_of(paths, is_shared)) {
    return unavailable(fmt::format("inherits several members called {}", printable(name)));
  }
  Result<Object> part = std::move(object);
  for (const Die& step : paths[0]) {
    part = enter(*std::move(part), step);
    UTRACEFS_TRY(part);
  }
  return part;
}

Result<Object> Objects::enter(Object object, const Die& member) {
  if (member.tag() != DW_TAG_inheritance && !is_data_member(member)) {
    const auto variables = index_.find(Index::Kind::kVariable, member.name(), keep_going_);
    UTRACEFS_TRY(variables);
    const auto defined = std::ranges::find(*variables, member.scoped_name(), &Die::scoped_name);
    return Object{frame_.storage_of(defined != variables->end() ? *defined : member),
                  member.type()};
  }
  if (const auto offset = member_offset(member)) {
    const std::uint64_t bits = member.number(DW_AT_bit_size).value_or(0);
    return Object{std::move(object.storage), member.type(), object.offset + *offset,
                  static_cast<unsigned>(std::min<std::uint64_t>(bits, 65))};
  }
  // The object's virtual table says where a virtual base is.
  const Result<Formula> address = frame_.address_of(object.storage, object.offset);
  UTRACEFS_TRY(address);
  auto location = member.attribute(DW_AT_data_member_location);
  Dwarf_Op* ops = nullptr;
  std::size_t count = 0;
  if (dwarf_getlocation(&*location, &ops, &count) != 0) count = 0;
  return Object{evaluate(frame_, &*location, {ops, count}, {.object = *address}), member.type()};
}

Result<Value> Objects::array_value(const Object& array) {
  const Die type = peel(array.type);
  const Die item = peel(type.type());
  const auto lengths = dimensions(type);
  auto scalar = scalar_type(item);
  if (!scalar || array.dimensions + 1 != lengths.size()) {
    return of_type(array.type, "so choose an item with [N]");
  }
  const Result<Formula> address = frame_.address_of(array.storage, array.offset);
  UTRACEFS_TRY(address);
  const std::uint64_t length = lengths.back().value_or(0);
  Value value{*scalar, *address};
  if (scalar->size == 1 && length > 1) value.length = Formula::constant(length);
  if (is_character(item)) {
    value.type = {ValueType::Kind::kText};
  } else if (length == 0 || length > kMaxItems) {
    value.type = {};  // As in C, it stands for its address.
  } else {
    value.type.count = static_cast<std::uint8_t>(length);
  }
  return value;
}

Result<Value> Objects::value_of(Object start) {
  Result<Object> object = std::move(start);
  // A reference to a class has no one value, so it shows its address.
  if (const Die type = peel(object->type); is_reference(type)) {
    const Die target = peel(type.type());
    if (!target.is_class() || text_layout(target)) object = target_of(*object);
    UTRACEFS_TRY(object);
  }
  const Die type = peel(object->type);
  if (type.tag() == DW_TAG_array_type) return array_value(*object);
  if (const auto scalar = scalar_type(type)) {
    const unsigned bits = object->field_bits != 0 ? object->field_bits : scalar->size * 8U;
    if (bits > scalar->size * 8U) return of_type(object->type, "which is narrower than its field");
    const Result<Formula> formula = frame_.read(object->storage, object->offset, bits);
    UTRACEFS_TRY(formula);
    return Value{*scalar, *formula, bits};
  }
  if (const auto text = text_layout(type)) {
    const auto address = frame_.read(object->storage, object->offset + text->address * 8, 64);
    const auto length = frame_.read(object->storage, object->offset + text->length * 8, 64);
    if (!address || !length) return (address ? length : address).error();
    return Value{{ValueType::Kind::kText}, *address, 64, *length};
  }
  if (!type.is_class()) return of_type(object->type, "which a probe cannot show");
  return of_type(object->type, "so choose a member: " + list_some(member_names(type)));
}

}  // namespace utracefs::probes::dwarf
