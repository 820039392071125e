#include "probes/dwarf/index.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <unordered_map>

#include "probes/base/text.h"
#include "probes/dwarf/names.h"

namespace utracefs::probes::dwarf {
namespace {

bool has_own_code(const Die& die) {
  return die.has_own(DW_AT_low_pc) || die.has_own(DW_AT_ranges) || die.has_own(DW_AT_entry_pc);
}

/// Those outside any function, those inside one, or both.
enum class Entries : std::uint8_t { kOuter, kInner, kAll };

/// Visits the entries under a unit or a function that an Index keeps.
template <typename Visit>
class EntryWalk {
 public:
  EntryWalk(const Die& top, Entries entries, Visit visit)
      : visit_(visit), entries_(entries), is_rust_(top.is_rust()) {
    walk(top, top.tag() == DW_TAG_subprogram, 0);
  }

 private:
  void walk(const Die& parent, bool in_function, int depth) {
    if (depth == kMaxNesting || (in_function && entries_ == Entries::kOuter)) return;
    const bool is_wanted = in_function || entries_ != Entries::kInner;
    const bool takes_names = !in_function && entries_ == Entries::kOuter;
    for (const Die& die : parent.children()) {
      switch (die.tag()) {
        case DW_TAG_subprogram:
        case DW_TAG_inlined_subroutine:
          if (die.has_own(DW_AT_declaration)) break;
          if (is_wanted && has_own_code(die)) {
            visit_(Index::Kind::kCode, die);
          } else if (takes_names) {
            visit_(Index::Kind::kAbstract, die);
          }
          walk(die, true, depth + 1);
          break;
        case DW_TAG_namespace:
        case DW_TAG_lexical_block:
          walk(die, in_function, depth + 1);
          break;
        case DW_TAG_variable:
          if (takes_names && !die.has_own(DW_AT_declaration)) visit_(Index::Kind::kVariable, die);
          break;
        case DW_TAG_structure_type:
        case DW_TAG_class_type:
        case DW_TAG_union_type:
          if (takes_names && die.has_own(DW_AT_byte_size)) visit_(Index::Kind::kClass, die);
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
  Entries entries_;
  bool is_rust_;
};

std::size_t index_key(Index::Kind kind, std::string_view name) {
  // Most names are an identifier, perhaps with template arguments, and need no parsing.
  std::size_t end = 0;
  while (end < name.size() && (std::isalnum(static_cast<unsigned char>(name[end])) != 0 ||
                               name[end] == '_' || name[end] == '~')) {
    ++end;
  }
  const bool is_plain =
      end == name.size() ||
      (end != 0 && name[end] == '<' && name.ends_with('>') && name.substr(0, end) != "operator");
  const std::hash<std::string_view> hash;
  return (is_plain ? hash(name.substr(0, end)) : hash(short_name(name))) +
         static_cast<std::size_t>(kind);
}

/// Whether a copy in the unit can refer to a function elsewhere, as after dwz or link-time
/// optimization. Its abbreviations tell.
bool inlines_from_other_units(const Die& unit) {
  constexpr int kMostAbbreviations = 4096;
  std::size_t length = 0;
  Dwarf_Off offset = 0;
  for (int i = 0; i < kMostAbbreviations; ++i, offset += length) {
    Dwarf_Abbrev* const abbreviation = dwarf_getabbrev(unit.raw(), offset, &length);
    if (abbreviation == nullptr || abbreviation == DWARF_END_ABBREV) return abbreviation == nullptr;
    if (dwarf_getabbrevtag(abbreviation) != DW_TAG_inlined_subroutine) continue;
    unsigned name = 0;
    unsigned form = 0;
    for (std::size_t at = 0;
         at < kMaxNesting && dwarf_getabbrevattr(abbreviation, at, &name, &form, nullptr) == 0;
         ++at) {
      if (name == DW_AT_abstract_origin && (form < DW_FORM_ref1 || form > DW_FORM_ref_udata)) {
        return true;
      }
    }
  }
  return true;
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

Result<void> Index::report_progress(std::size_t unit, const KeepGoing& keep_going) const {
  return check_in(keep_going, fmt::format("indexing the debug information of {}: {}%",
                                          printable(base_name(files_.image().origin().path)),
                                          unit * 100 / is_named_.size()));
}

Result<void> Index::name_units(const KeepGoing& keep_going) {
  const auto units = files_.units();
  is_named_.resize(units.size());
  gap_.reset();
  for (std::size_t i = 0; i < units.size(); ++i) {
    if (is_named_[i]) continue;
    UTRACEFS_TRY(report_progress(i, keep_going));
    const Result<Die> content = files_.content(units[i]);
    if (!content) {
      gap_ = content.error();
      continue;
    }
    EntryWalk(*content, Entries::kOuter, [&](Kind kind, const Die& die) {
      named_.push_back({index_key(kind, die.name()), die, i});
    });
    if (inlines_from_other_units(*content)) inner_code(i);
    is_named_[i] = true;
    is_sorted_ = false;
  }
  if (!is_sorted_) std::ranges::stable_sort(named_, {}, &Named::key);
  is_sorted_ = true;
  return {};
}

const std::vector<Index::Named>& Index::inner_code(std::size_t unit) {
  const auto [entry, is_new] = inner_.try_emplace(unit);
  std::vector<Named>& named = entry->second;
  const Result<Die> content = is_new ? files_.content(files_.units()[unit]) : Error{};
  if (!content) return named;
  std::unordered_map<const void*, std::size_t> origins;  // Their keys; each has many copies.
  EntryWalk(*content, Entries::kInner, [&](Kind kind, const Die& die) {
    const Die origin = die.follow_own(DW_AT_abstract_origin);
    const auto [known, is_first] = origins.try_emplace(origin ? origin.id() : die.id());
    if (is_first) known->second = index_key(kind, die.name());
    named.push_back({known->second, die, unit});
  });
  std::ranges::stable_sort(named, {}, &Named::key);
  return named;
}

Result<void> Index::read_all_functions(const KeepGoing& keep_going) {
  UTRACEFS_TRY(name_units(keep_going));
  for (std::size_t unit = 0; unit < is_named_.size(); ++unit) {
    if (!is_named_[unit] || inner_.contains(unit)) continue;
    UTRACEFS_TRY(report_progress(unit, keep_going));
    inner_code(unit);
  }
  return {};
}

Result<std::vector<Die>> Index::find_code(std::string_view name, const KeepGoing& keep_going) {
  const auto entries = [&](const std::vector<Named>& table, Kind kind) {
    return std::ranges::equal_range(table, index_key(kind, name), {}, &Named::key);
  };
  std::set<const void*> abstract;
  for (const Named& named : entries(named_, Kind::kAbstract)) {
    if (!inner_.contains(named.unit)) UTRACEFS_TRY(report_progress(named.unit, keep_going));
    inner_code(named.unit);
    abstract.insert(named.die.id());
  }
  std::vector<Die> found;
  for (const Named& named : entries(named_, Kind::kCode)) found.push_back(named.die);
  const auto is_nested = [&](const Die& body) {
    return body.origin() != body && !abstract.contains(body.origin().id());
  };
  if ((found.empty() && abstract.empty()) || name == "operator()" ||
      std::ranges::any_of(found, is_nested)) {
    UTRACEFS_TRY(read_all_functions(keep_going));
  }
  for (const auto& [unit, table] : inner_) {
    for (const Named& named : entries(table, Kind::kCode)) found.push_back(named.die);
  }
  return found;
}

Result<std::vector<Die>> Index::find(Kind kind, std::string_view name,
                                     const KeepGoing& keep_going) {
  UTRACEFS_TRY(name_units(keep_going));
  if (kind == Kind::kCode) return find_code(name, keep_going);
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
    EntryWalk(*content, Entries::kAll, [&](Kind, const Die& die) {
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
  EntryWalk(function, Entries::kAll, [&](Index::Kind, const Die& die) {
    if (die.tag() == DW_TAG_inlined_subroutine) copies.push_back(die);
  });
  return copies;
}

}  // namespace utracefs::probes::dwarf
