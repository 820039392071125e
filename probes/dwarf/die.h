#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/address.h"

namespace utracefs::probes::dwarf {

/// How deep entries may nest, and how long a chain of references may be. Each walk stops there.
inline constexpr int kMaxNesting = 128;

/// One entry of the debug information, or none. It lasts as long as its DebugFiles.
///
/// Whatever is asked of none, or is damaged, has an empty answer. An attribute may come from the
/// entry's abstract origin or its declaration, unless a member says "own".
class Die {
 public:
  class Children;

  Die() = default;
  explicit Die(const Dwarf_Die& die) : die_(die) {}

  explicit operator bool() const { return die_.addr != nullptr; }
  friend bool operator==(const Die& a, const Die& b) { return a.id() == b.id(); }
  const void* id() const { return die_.addr; }
  Dwarf_Die* raw() const { return &die_; }

  int tag() const { return *this ? dwarf_tag(&die_) : 0; }
  bool is_class() const;
  std::optional<Dwarf_Attribute> attribute(unsigned name) const;
  bool has_own(unsigned name) const { return *this && dwarf_hasattr(&die_, name) != 0; }
  bool flag(unsigned name) const;
  std::optional<std::uint64_t> number(unsigned name) const;
  std::string_view text(unsigned name) const;
  Die follow(unsigned name) const;
  Die follow_own(unsigned name) const { return has_own(name) ? follow(name) : Die(); }

  std::string_view name() const { return text(DW_AT_name); }
  std::string_view linkage_name() const;
  /// With the namespaces and classes around its declaration.
  std::string scoped_name() const;
  Die type() const { return follow(DW_AT_type); }
  /// What it is a copy of, or itself.
  Die origin() const;
  /// The same, and then what that defines.
  Die declaration() const;

  Die unit() const;
  Children children() const;
  /// The entries around it, from its unit inwards.
  std::vector<Die> ancestors() const;

  /// The whole path of the source file that an attribute such as DW_AT_decl_file names.
  std::string file(unsigned name = DW_AT_decl_file) const;
  std::uint32_t line() const { return number(DW_AT_decl_line).value_or(0); }
  /// Of a unit: makes the name of one of its source files whole.
  std::string whole_path(std::string_view path) const;
  bool is_rust() const { return unit().number(DW_AT_language) == DW_LANG_Rust; }

  std::vector<Range<ImageAddress>> ranges() const;
  bool contains(ImageAddress address) const;
  /// Where a function, or an inlined copy, starts to run.
  std::optional<ImageAddress> entry() const;

 private:
  mutable Dwarf_Die die_{};  ///< libdw keeps what it has looked up in it.
};

class Die::Children {
 public:
  explicit Children(Die first) : at_(first) {}

  Children begin() const { return *this; }
  std::nullptr_t end() const { return nullptr; }
  bool operator==(std::nullptr_t) const { return !at_; }
  const Die& operator*() const { return at_; }
  void operator++() {
    if (dwarf_siblingof(at_.raw(), at_.raw()) != 0) at_ = {};
  }

 private:
  Die at_;
};

}  // namespace utracefs::probes::dwarf
