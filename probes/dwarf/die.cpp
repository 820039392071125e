#include "probes/dwarf/die.h"

#include <filesystem>

namespace utracefs::probes::dwarf {

bool Die::is_class() const {
  const int kind = tag();
  return kind == DW_TAG_structure_type || kind == DW_TAG_class_type || kind == DW_TAG_union_type;
}

std::optional<Dwarf_Attribute> Die::attribute(unsigned name) const {
  Dwarf_Attribute found;
  if (!*this || dwarf_attr_integrate(&die_, name, &found) == nullptr) return std::nullopt;
  return found;
}

bool Die::flag(unsigned name) const {
  auto found = attribute(name);
  bool value = false;
  return found && dwarf_formflag(&*found, &value) == 0 && value;
}

std::optional<std::uint64_t> Die::number(unsigned name) const {
  auto found = attribute(name);
  Dwarf_Word value = 0;
  if (!found || dwarf_formudata(&*found, &value) != 0) return std::nullopt;
  return value;
}

std::string_view Die::text(unsigned name) const {
  auto found = attribute(name);
  const char* value = found ? dwarf_formstring(&*found) : nullptr;
  return value != nullptr ? value : "";
}

Die Die::follow(unsigned name) const {
  auto found = attribute(name);
  Dwarf_Die target;
  return found && dwarf_formref_die(&*found, &target) != nullptr ? Die(target) : Die();
}

std::string_view Die::linkage_name() const {
  const std::string_view standard = text(DW_AT_linkage_name);
  return standard.empty() ? text(DW_AT_MIPS_linkage_name) : standard;
}

std::string Die::scoped_name() const {
  std::string scoped;
  for (const Die& scope : declaration().ancestors()) {
    const int kind = scope.tag();
    if (kind != DW_TAG_namespace && kind != DW_TAG_subprogram && !scope.is_class()) continue;
    // The members of an unnamed or inline namespace are named without it.
    if (kind == DW_TAG_namespace && (scope.name().empty() || scope.flag(DW_AT_export_symbols))) {
      continue;
    }
    scoped.append(scope.name().empty() ? "{unnamed}" : scope.name()).append("::");
  }
  return scoped.append(name());
}

Die Die::origin() const {
  Die die = *this;
  for (int i = 0; i < kMaxNesting; ++i) {
    const Die next = die.follow_own(DW_AT_abstract_origin);
    if (!next) break;
    die = next;
  }
  return die;
}

Die Die::declaration() const {
  const Die defined = origin();
  const Die declared = defined.follow_own(DW_AT_specification);
  return declared ? declared : defined;
}

Die Die::unit() const {
  Dwarf_Die found;
  return *this && dwarf_diecu(&die_, &found, nullptr, nullptr) != nullptr ? Die(found) : Die();
}

Die::Children Die::children() const {
  Dwarf_Die first;
  return Children(*this && dwarf_child(&die_, &first) == 0 ? Die(first) : Die());
}

std::vector<Die> Die::ancestors() const {
  std::vector<Die> path;
  for (Die at = unit(); at && at != *this && path.size() < kMaxNesting;) {
    path.push_back(at);
    at = {};
    for (const Die& child : path.back().children()) {
      if (child.id() > id()) break;
      at = child;
    }
  }
  return path;
}

// dwarf_decl_file takes DWARF 5's file 0 for none, and asserts on a split unit.
std::string Die::file(unsigned name) const {
  const auto found = attribute(name);
  const auto index = number(name);
  Dwarf_Die owner;
  Dwarf_Half version = 0;
  Dwarf_Files* files = nullptr;
  if (!index ||
      dwarf_cu_die(found->cu, &owner, &version, nullptr, nullptr, nullptr, nullptr, nullptr) ==
          nullptr ||
      (*index == 0 && version < 5) || dwarf_getsrcfiles(&owner, &files, nullptr) != 0) {
    return {};
  }
  const char* path = dwarf_filesrc(files, *index, nullptr, nullptr);
  return path != nullptr ? Die(owner).whole_path(path) : "";
}

std::string Die::whole_path(std::string_view path) const {
  std::filesystem::path directory(text(DW_AT_comp_dir));
  // libdw has put a relative directory before some names already.
  if (path.starts_with(directory.native() + '/')) directory.clear();
  // -ffile-prefix-map=ROOT=., as Debian builds with, makes both relative to that root.
  if (directory.is_relative() && path.starts_with("./") && path.rfind('/') > 1) directory.clear();
  return (directory / path).lexically_normal();
}

std::vector<Range<ImageAddress>> Die::ranges() const {
  std::vector<Range<ImageAddress>> all;
  Dwarf_Addr base = 0;
  Range<ImageAddress> range;
  for (std::ptrdiff_t next = 0;
       *this &&
       (next = dwarf_ranges(&die_, next, &base, &range.begin.value, &range.end.value)) > 0;) {
    if (range.begin < range.end) all.push_back(range);
  }
  return all;
}

bool Die::contains(ImageAddress address) const {
  return *this && dwarf_haspc(&die_, address.value) > 0;
}

std::optional<ImageAddress> Die::entry() const {
  ImageAddress address;
  if (!*this) return std::nullopt;
  if (dwarf_entrypc(&die_, &address.value) == 0) return address;
  const auto all = ranges();
  return all.empty() ? std::nullopt : std::optional(all.front().begin);
}

}  // namespace utracefs::probes::dwarf
