#include <fmt/core.h>

#include <map>
#include <set>

#include "probes/arch/patch.h"
#include "probes/base/text.h"
#include "probes/dwarf/flow.h"
#include "probes/dwarf/lines.h"
#include "probes/dwarf/names.h"
#include "probes/dwarf/site.h"
#include "probes/dwarf/unrolling.h"
#include "probes/elf/demangle.h"

namespace utracefs::probes::dwarf {
namespace {

/// A body or an inlined copy of a function that has the wanted name.
struct Candidate {
  ImageAddress entry;
  std::string name;  ///< As whole as it is known.
  Die die;           ///< None if only a symbol tells of it.
};

std::string whole_name(const Die& function) {
  std::string name = demangle(function.linkage_name());
  if (!name.empty()) return name;
  const auto language = function.origin().unit().number(DW_AT_language);
  const bool is_c = language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
  return is_c ? std::string(function.name()) : function.scoped_name();
}

/// gcc splits a function into a head and a `.part`, and may inline the part again. That looks like
/// a call which is made from the function's own name.
bool is_inlined_part(const Die& copy) {
  return copy.number(DW_AT_call_line) == copy.line() && copy.number(DW_AT_call_column) &&
         copy.number(DW_AT_call_column) == copy.number(DW_AT_decl_column) &&
         copy.file(DW_AT_call_file) == copy.file();
}

class FunctionSearch {
 public:
  FunctionSearch(const Image& image, Index* index, std::string_view name, std::string_view file)
      : image_(image), index_(index), typed_(name), file_(file) {
    const std::string demangled = demangle(name);
    short_name_ = short_name(demangled.empty() ? name : demangled);
  }

  Result<Sites> run(const KeepGoing& keep_going) {
    find_symbols();
    const std::size_t symbols = candidates_.size();
    if (index_ != nullptr) UTRACEFS_TRY(find_described(keep_going));
    if (index_ != nullptr && candidates_.size() == symbols) {
      // It may be a method of a local class, which a namesake has kept out of sight.
      UTRACEFS_TRY(index_->read_all_functions(keep_going));
      UTRACEFS_TRY(find_described(keep_going));
    }
    std::erase_if(candidates_, [this](const Candidate& each) { return !is_in_file(each); });
    if (candidates_.empty()) {
      if (index_ != nullptr && index_->gap()) return *index_->gap();
      return Error{ENOENT,
                   fmt::format("no function {}{}{}", printable(typed_), file_.empty() ? "" : " in ",
                               printable(file_)),
                   Cause::kUnknownSymbol};
    }
    UTRACEFS_TRY(check_unique());
    for (const Candidate& candidate : candidates_) {
      UTRACEFS_TRY(check_in(keep_going, "finding the copies of " + printable(typed_)));
      if (candidate.die.tag() != DW_TAG_inlined_subroutine) add_body(candidate);
    }
    for (const auto& [function, copies] : copies_by_function()) {
      UTRACEFS_TRY(check_in(keep_going, "finding the copies of " + printable(typed_)));
      add_copies(*index_->function_at(function), copies);
    }
    if (!in_loops_.empty()) {
      found_.notes.push_back(
          "inlined copies that start with a loop are not covered, since each "
          "round would be a hit: " +
          list_some(in_loops_));
    }
    if (index_ != nullptr && index_->gap()) {
      found_.notes.push_back("inlined copies may be missed: " + index_->gap()->message);
    }
    UTRACEFS_TRY(found_.settle());
    return std::move(found_);
  }

 private:
  void find_symbols() {
    // A mangled name holds the identifier, so few need demangling.
    std::string_view identifier = short_name_;
    if (identifier.starts_with('~')) identifier.remove_prefix(1);
    if (identifier.starts_with("operator") || identifier.starts_with('{')) identifier = {};
    for (const Symbol& symbol : image_.symbols()) {
      if (symbol.kind != Symbol::Kind::kFunction || symbol.old_version ||
          symbol.name.find(identifier) == std::string_view::npos) {
        continue;
      }
      const SymbolRole role = role_of(symbol.name);
      std::string name = demangle(role.function);
      if (role.is_fragment || (role.function != typed_ && !is_called(name, typed_))) continue;
      const Result<Die> die = index_ != nullptr ? index_->function_at(symbol.address) : Error{};
      candidates_.push_back({symbol.address, name.empty() ? std::string(role.function) : name,
                             die && die->entry() == symbol.address ? *die : Die()});
      // An alias shares its body with another function, but not that one's inlined copies.
      if (die && short_name(die->name()) == short_name_) origins_[die->origin().id()] = name;
    }
  }

  Result<void> find_described(const KeepGoing& keep_going) {
    const auto dies = index_->find(Index::Kind::kCode, short_name_, keep_going);
    UTRACEFS_TRY(dies);
    std::set<const void*> others;
    for (const Die& die : *dies) {
      const auto entry = die.entry();
      const void* origin = die.origin().id();
      if (!entry || !index_->files().is_code(*entry) || others.contains(origin)) continue;
      if (!origins_.contains(origin)) {
        const std::string name = whole_name(die);
        if (die.linkage_name() != typed_ && !is_called(name, typed_)) {
          others.insert(origin);
          continue;
        }
        origins_[origin] = name;
      }
      const Symbol* symbol = die.tag() == DW_TAG_subprogram ? image_.symbol_at(*entry) : nullptr;
      if (role_of(symbol != nullptr ? symbol->name : die.linkage_name()).is_fragment) continue;
      const std::string& name = origins_[origin];
      candidates_.push_back({*entry, name.empty() ? std::string(die.name()) : name, die});
    }
    return {};
  }

  bool is_in_file(const Candidate& candidate) const {
    if (file_.empty()) return true;
    const Die unit = candidate.die.origin().unit();
    return candidate.die &&
           (is_file(candidate.die.file(), file_) || is_file(unit.whole_path(unit.name()), file_));
  }

  /// The instances of a template are one function. Overloads and namesakes are not.
  Result<void> check_unique() const {
    std::map<std::pair<std::string, std::uint32_t>, std::string> definitions;
    std::map<std::string, ImageAddress> overloads;
    std::map<std::string_view, std::set<ImageAddress>> symbols;
    std::set<const void*> seen;
    for (const Candidate& each : candidates_) {
      if (each.die && !seen.insert(each.die.origin().id()).second) continue;
      if (each.die.line() != 0) definitions[{each.die.file(), each.die.line()}] = each.name;
      if (each.name.find('(') != std::string::npos &&
          qualified_name(each.name).find('<') == std::string::npos) {
        overloads.emplace(each.name, each.entry);
      }
      const Symbol* symbol = each.die ? nullptr : image_.symbol_at(each.entry);
      if (symbol != nullptr) symbols[symbol->name].insert(each.entry);
    }
    std::vector<std::string> choices;
    if (overloads.size() > 1) {
      std::multimap<ImageAddress, std::string> in_order;
      for (const auto& [name, entry] : overloads) in_order.emplace(entry, name);
      for (const auto& [entry, name] : in_order) choices.push_back('"' + printable(name) + '"');
    } else if (definitions.size() > 1) {
      for (const auto& [where, name] : definitions) {
        choices.push_back(spell(distinct_tail(where.first, definitions), name));
      }
    }
    for (const auto& [name, addresses] : symbols) {
      if (!choices.empty() || addresses.size() == 1) continue;
      for (const ImageAddress address : addresses) {
        choices.push_back(fmt::format("{} at {:#x}", printable(name), address.value));
      }
    }
    if (choices.empty()) return {};
    return Error{EADDRNOTAVAIL,
                 fmt::format("{} is not unique: {}", printable(typed_), list_some(choices)),
                 Cause::kAmbiguousSymbol};
  }

  /// The shortest end of `path` that is no other definition's.
  template <typename Definitions>
  static std::string_view distinct_tail(std::string_view path, const Definitions& definitions) {
    for (std::size_t slash = path.size();
         slash != 0 && (slash = path.rfind('/', slash - 1)) != path.npos;) {
      const std::string_view tail = path.substr(slash + 1);
      if (std::ranges::none_of(definitions, [&](const auto& other) {
            return other.first.first != path && is_file(other.first.first, tail);
          })) {
        return tail;
      }
    }
    return path;
  }

  std::string spell(std::string_view file, std::string_view name) const {
    const char* quote = name.find_first_of(":(< ") == name.npos ? "" : "\"";
    return fmt::format("{0}:{1}:{2}{3}{2}", printable(base_name(image_.origin().path)),
                       printable(file), quote, printable(name));
  }

  /// Clang has the constructor or destructor of a whole object call that of its own part.
  bool calls_other_variant(const Candidate& body) const {
    const Symbol* own = image_.symbol_at(body.entry);
    if (own == nullptr ||
        (own->name.find("C1E") == own->name.npos && !own->name.ends_with("D1Ev"))) {
      return false;
    }
    for (ImageAddress at = body.entry; at < body.entry + own->size;) {
      const auto instruction = decode_instruction(image_.code(at));
      if (!instruction) break;
      const ImageAddress target = instruction->target(at);
      if (instruction->has_branch_target && target != body.entry &&
          std::ranges::any_of(candidates_, [&](const Candidate& other) {
            return other.entry == target && other.name == body.name &&
                   other.die.tag() != DW_TAG_inlined_subroutine;
          })) {
        return true;
      }
      at = at + instruction->length;
    }
    return false;
  }

  void add_body(const Candidate& body) {
    if (!bodies_.insert(body.entry).second || calls_other_variant(body)) return;
    Site site{body.entry, body.entry};
    site.starts_call = true;
    const Symbol* symbol = image_.symbol_at(body.entry);
    site.is_copy = symbol != nullptr && role_of(symbol->name).function != symbol->name;
    if (body.die) {
      site.scopes = {body.die};
      if (!Flow(image_, body.die).loops_to(body.entry).empty()) {
        found_.notes.push_back(
            fmt::format("{} jumps back to its first instruction, and each time "
                        "that is a hit",
                        name_address(image_, body.entry)));
      }
    }
    found_.sites.push_back(std::move(site));
  }

  /// By the entry of the function that holds them.
  std::map<ImageAddress, std::vector<Die>> copies_by_function() {
    std::map<ImageAddress, std::vector<Die>> groups;
    for (const Candidate& candidate : candidates_) {
      if (candidate.die.tag() != DW_TAG_inlined_subroutine) continue;
      const Result<Die> function = index_->function_at(candidate.entry);
      const auto entry = function ? function->entry() : std::nullopt;
      // A unit also describes its own copy of an inline function, of which the linker kept another.
      if (entry && function->unit() == candidate.die.unit() && index_->function_at(*entry)) {
        groups[*entry].push_back(candidate.die);
      }
    }
    return groups;
  }

  /// Clang counts the padding before a loop as part of the copy that the loop starts with.
  ImageAddress start_of(const Die& copy) const {
    ImageAddress at = *copy.entry();
    while (!copy.has_own(DW_AT_entry_pc)) {
      const auto instruction = decode_instruction(image_.code(at));
      if (!instruction || !instruction->is_filler() || !copy.contains(at + instruction->length))
        break;
      at = at + instruction->length;
    }
    return at;
  }

  void add_copies(const Die& function, std::vector<Die> copies) {
    const Flow flow(image_, function);
    const bool has_parts = std::erase_if(copies, is_inlined_part) != 0;
    std::map<ImageAddress, Die> entries;
    for (const Die& copy : copies) entries.emplace(start_of(copy), copy);
    if (!has_parts && !copies.empty()) add_repeated_entries(function, copies, entries);

    for (const auto& [entry, copy] : entries) {
      Site site{entry, entry, scopes_of(function, copy)};
      site.starts_call = site.is_inlined = site.is_copy = true;
      const auto jumps = flow.loops_to(entry);
      const auto is_own = [&, &copy = copy](ImageAddress jump) { return copy.contains(jump); };
      if (!jumps.empty() && std::ranges::all_of(jumps, is_own)) {
        const auto before = flow.only_way_into(entry);
        if (!before) {
          in_loops_.push_back(name_address(image_, entry));
          continue;
        }
        site.address = *before;
      }
      warn_of_unrolling(image_, site, found_);
      found_.sites.push_back(std::move(site));
    }
  }

  /// A copy has one entry, even if unrolling has repeated it. But gcc marks each with a row.
  static void add_repeated_entries(const Die& function, const std::vector<Die>& copies,
                                   std::map<ImageAddress, Die>& entries) {
    const Die unit = function.unit();
    const std::vector<Row> rows = Lines(unit).rows_of(function);
    if (!marks_statements(function, rows)) return;
    const Die& first = copies.front();
    const std::string file = first.file();
    const std::uint32_t line = first.line();
    const auto column = first.number(DW_AT_decl_column);
    // The instances of a template share that row, and a function has it in its own prologue.
    const std::vector<Die> all = copies_in(function);
    const auto shares_row = [&](const Die& die) {
      return die.line() == line && die.file() == file;
    };
    if (shares_row(function) || std::ranges::count_if(all, shares_row) != std::ssize(copies))
      return;
    for (const Row& row : rows) {
      if (!row.is_statement || row.line != line || row.column != column ||
          unit.whole_path(row.file) != file) {
        continue;
      }
      const auto holder =
          std::ranges::find_if(copies, [&](const Die& copy) { return copy.contains(row.address); });
      if (holder != copies.end() || copies.size() == 1) {
        entries.emplace(row.address, holder != copies.end() ? *holder : first);
      } else {
        entries.emplace(row.address, Die());
      }
    }
  }

  const Image& image_;
  Index* index_;
  std::string_view typed_;
  std::string_view file_;
  std::string short_name_;
  std::vector<Candidate> candidates_;
  std::map<const void*, std::string> origins_;  ///< Those that have the name, and their whole one.
  std::set<ImageAddress> bodies_;
  std::vector<std::string> in_loops_;
  Sites found_;
};

}  // namespace

std::size_t count_inlined_copies(Index& index, ImageAddress entry, const KeepGoing& keep_going) {
  const Result<Die> function = index.function_at(entry);
  if (!function) return 0;
  const auto namesakes = index.find(Index::Kind::kCode, function->name(), keep_going);
  if (!namesakes) return 0;
  return std::ranges::count_if(*namesakes, [&](const Die& die) {
    return die.tag() == DW_TAG_inlined_subroutine && die.line() == function->line() &&
           die.linkage_name() == function->linkage_name() &&
           index.files().is_code(die.entry().value_or(ImageAddress{})) && !is_inlined_part(die);
  });
}

Result<Sites> function_sites(const Image& image, Index* index, std::string_view name,
                             std::string_view file, const KeepGoing& keep_going) {
  return FunctionSearch(image, index, name, file).run(keep_going);
}

}  // namespace utracefs::probes::dwarf
