#include "probes/dwarf/index.h"

#include <fmt/core.h>

#include <unordered_map>

#include "probes/base/text.h"
#include "probes/dwarf/names.h"

namespace utracefs::probes::dwarf {
namespace {

bool has_own_code(const Die& die) {
  return die.has_own(DW_AT_low_pc) || die.has_own(DW_AT_ranges) || die.has_own(DW_AT_entry_pc);
}

/// Visits the entries under a unit or a function that an Index keeps.
template <typename Visit>
class EntryWalk {
 public:
  EntryWalk(const Die& top, Visit visit) : visit_(visit), is_rust_(top.is_rust()) {
    walk(top, top.tag() == DW_TAG_subprogram, 0);
  }

 private:
  void walk(const Die& parent, bool in_function, int depth) {
    if (depth == kMaxNesting) return;
    for (const Die& die : parent.children()) {
      switch (die.tag()) {
        case DW_TAG_subprogram:
        case DW_TAG_inlined_subroutine:
          if (has_own_code(die)) visit_(Index::Kind::kCode, die);
          if (!die.has_own(DW_AT_declaration)) walk(die, true, depth + 1);
          break;
        case DW_TAG_namespace:
        case DW_TAG_lexical_block:
          walk(die, in_function, depth + 1);
          break;
        case DW_TAG_variable:
          if (!in_function && !die.has_own(DW_AT_declaration)) visit_(Index::Kind::kVariable, die);
          break;
        case DW_TAG_structure_type:
        case DW_TAG_class_type:
        case DW_TAG_union_type:
          if (!in_function && die.has_own(DW_AT_byte_size)) visit_(Index::Kind::kClass, die);
          // C++ has code inside local classes and closures only.
          if (in_function || is_rust_ || !die.has_own(DW_AT_name)) {
            walk(die, in_function, depth + 1);
          }
          break;
        default:
          break;
      }
    }
  }

  Visit visit_;
  bool is_rust_;
};

std::size_t index_key(Index::Kind kind, std::string_view name) {
  return std::hash<std::string>{}(short_name(name)) + static_cast<std::size_t>(kind);
}

bool is_scope(const Die& die) {
  return die.tag() == DW_TAG_lexical_block || die.tag() == DW_TAG_inlined_subroutine;
}

bool add_scopes(const Die& parent, ImageAddress address, std::vector<Die>& scopes) {
  if (scopes.size() == kMaxNesting) return false;
  for (const Die& child : parent.children()) {
    if (!is_scope(child)) continue;
    const bool holds = child.contains(address);
    if (!holds && has_own_code(child)) continue;
    scopes.push_back(child);
    if (add_scopes(child, address, scopes) || holds) return true;
    scopes.pop_back();
  }
  return false;
}

}  // namespace

Result<void> Index::name_units(const KeepGoing& keep_going) {
  const auto units = files_.units();
  is_named_.resize(units.size());
  gap_.reset();
  for (std::size_t i = 0; i < units.size(); ++i) {
    if (is_named_[i]) continue;
    UTRACEFS_TRY(check_in(
        keep_going,
        fmt::format("indexing the debug information of {}: {}%",
                    printable(base_name(files_.image().origin().path)), i * 100 / units.size())));
    const Result<Die> content = files_.content(units[i]);
    if (!content) {
      gap_ = content.error();
      continue;
    }
    std::unordered_map<const void*, std::size_t> origins;  // Their keys; each has many copies.
    EntryWalk(*content, [&](Kind kind, const Die& die) {
      const Die origin = die.follow_own(DW_AT_abstract_origin);
      if (!origin) return named_.push_back({index_key(kind, die.name()), die});
      const auto [known, is_new] = origins.try_emplace(origin.id());
      if (is_new) known->second = index_key(kind, origin.name());
      named_.push_back({known->second, die});
    });
    is_named_[i] = true;
    is_sorted_ = false;
  }
  if (!is_sorted_) std::ranges::stable_sort(named_, {}, &Named::key);
  is_sorted_ = true;
  return {};
}

Result<std::vector<Die>> Index::find(Kind kind, std::string_view name,
                                     const KeepGoing& keep_going) {
  UTRACEFS_TRY(name_units(keep_going));
  std::vector<Die> found;
  for (const Named& named :
       std::ranges::equal_range(named_, index_key(kind, name), {}, &Named::key)) {
    found.push_back(named.die);
  }
  return found;
}

Result<Die> Index::function_at(ImageAddress address) {
  const Error unknown{ENOENT, "no debug information describes this code; was it built with -g?"};
  DebugFiles::Unit* unit = files_.unit_at(address);
  if (unit == nullptr) return unknown;
  const Result<Die> content = files_.content(*unit);
  UTRACEFS_TRY(content);
  const auto start = [](const Body& body) { return body.range.begin; };
  const auto [table, is_new] = bodies_.try_emplace(unit);
  std::vector<Body>& bodies = table->second;
  if (is_new) {
    EntryWalk(*content, [&](Kind, const Die& die) {
      if (die.tag() != DW_TAG_subprogram) return;
      for (const Range<ImageAddress>& range : die.ranges()) {
        if (files_.is_code(range.begin)) bodies.push_back({range, die});
      }
    });
    std::ranges::stable_sort(bodies, {}, start);
  }
  auto next = std::ranges::upper_bound(bodies, address, {}, start);
  if (next == bodies.begin() || !next[-1].range.contains(address)) return unknown;
  return next[-1].function;
}

std::vector<Die> scopes_at(const Die& function, ImageAddress address) {
  std::vector<Die> scopes{function};
  add_scopes(function, address, scopes);
  return scopes;
}

std::vector<Die> scopes_of(const Die& function, const Die& copy) {
  std::vector<Die> scopes{function};
  while (scopes.back() != copy && scopes.size() < kMaxNesting) {
    Die holder;
    for (const Die& child : scopes.back().children()) {
      if (child.id() > copy.id()) break;
      holder = child;
    }
    if (!holder) return {};
    scopes.push_back(holder);
  }
  return scopes;
}

std::vector<Die> copies_in(const Die& function) {
  std::vector<Die> copies;
  EntryWalk(function, [&](Index::Kind, const Die& die) {
    if (die.tag() == DW_TAG_inlined_subroutine) copies.push_back(die);
  });
  return copies;
}

}  // namespace utracefs::probes::dwarf
