#pragma once

#include "probes/dwarf/expression.h"
#include "probes/dwarf/frame.h"
#include "probes/dwarf/value.h"

namespace utracefs::probes::dwarf {

/// A variable, or a part of one.
struct Object {
  Storage storage;
  Die type;
  std::uint64_t offset = 0;    ///< In the storage, in bits.
  unsigned field_bits = 0;     ///< Of a bitfield.
  std::size_t dimensions = 0;  ///< How many of an array's have been indexed.
};

/// Goes from an object to its parts and to what it points to. Errors are as from unavailable().
class Objects {
 public:
  Objects(Index& index, const Frame& frame, const KeepGoing& keep_going)
      : index_(index), frame_(frame), keep_going_(keep_going) {}

  Result<Object> access(const Object& object, const Expression::Access& access);
  /// Whether the class, or what `type` points to, has or inherits such a member.
  bool has_member(const Die& type, std::string_view name);
  Result<Value> value_of(Object object);

 private:
  /// From a class to a member: bases and unnamed members, and then the member itself.
  using Path = std::vector<Die>;

  Result<Die> definition_of(const Die& type);
  Result<Object> target_of(const Object& pointer);
  Result<Object> without_reference(const Object& object);
  Result<Object> element(Object object, std::uint64_t index);
  Result<Object> member(Object object, std::string_view name);
  Result<Object> enter(Object object, const Die& member);
  void find_paths(const Die& type, std::string_view name, Path& path, std::vector<Path>& found);
  Result<Value> array_value(const Object& array);

  Index& index_;
  const Frame& frame_;
  const KeepGoing& keep_going_;
  int classes_left_ = 0;  ///< That one search for a member may still visit.
};

/// The names of a class's own members.
std::vector<std::string> member_names(const Die& type);

}  // namespace utracefs::probes::dwarf
