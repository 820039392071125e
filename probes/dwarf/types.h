#pragma once

#include <optional>
#include <string>
#include <vector>

#include "probes/dwarf/storage.h"
#include "probes/value_type.h"

namespace utracefs::probes::dwarf {

/// `type` without typedefs and qualifiers. None stands for void.
Die peel(Die type);
bool is_reference(const Die& type);
std::optional<std::uint64_t> size_of(const Die& type);
/// As C would write it, more or less.
std::string type_name(const Die& type);

/// The type of a peeled number, pointer or enumeration of at most 8 bytes.
std::optional<ValueType> scalar_type(const Die& type);
bool is_character(const Die& type);

/// The lengths of an array, from the outermost. One that is not fixed is empty.
std::vector<std::optional<std::uint64_t>> dimensions(const Die& array);

/// Whether the entry is a member that each object has one of.
bool is_data_member(const Die& die);
/// From its object's start to a member, in bits. Empty for a virtual base.
std::optional<std::uint64_t> member_offset(const Die& member);

/// Where a class keeps the address and the length of the text that it stands for, in bytes.
struct TextLayout {
  std::uint64_t address;
  std::uint64_t length;
};
/// For std::string, std::string_view and Rust's &str.
std::optional<TextLayout> text_layout(const Die& type);

/// Where a function leaves its result, which has `type`.
Storage result_storage(const Die& function, const Die& type);

}  // namespace utracefs::probes::dwarf
