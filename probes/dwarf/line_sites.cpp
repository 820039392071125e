#include <fmt/core.h>

#include <map>
#include <set>

#include "probes/base/text.h"
#include "probes/dwarf/flow.h"
#include "probes/dwarf/lines.h"
#include "probes/dwarf/names.h"
#include "probes/dwarf/site.h"
#include "probes/dwarf/unrolling.h"

namespace utracefs::probes::dwarf {
namespace {

class LineSearch {
 public:
  LineSearch(Index& index, std::string_view file, std::uint32_t line)
      : index_(index), typed_(file), line_(line) {}

  Result<Sites> run(const KeepGoing& keep_going) {
    const auto units = index_.files().units();
    for (std::size_t i = 0; i < units.size(); ++i) {
      UTRACEFS_TRY(
          check_in(keep_going, fmt::format("reading line tables: {}%", i * 100 / units.size())));
      if (!units[i].die.ranges().empty()) find_rows(units[i]);
    }
    if (paths_.size() > 1) {
      std::vector<std::string> choices;
      choices.reserve(paths_.size());
      for (const std::string& path : paths_) choices.push_back(printable(path));
      return Error{EADDRNOTAVAIL,
                   fmt::format("{} is not unique: {}", printable(typed_), list_some(choices)),
                   Cause::kAmbiguousSymbol};
    }
    std::map<const void*, std::pair<Die, std::vector<Row>>> by_function;
    for (const Row& row : rows_) {
      const Result<Die> function = index_.function_at(row.address);
      if (function) {
        by_function[function->id()].first = *function;
        by_function[function->id()].second.push_back(row);
      } else {
        found_.sites.push_back({row.address, row.address});
        undescribed_ = function.error();
      }
    }
    // Assembly has one row a line. With more, nothing tells copies from the parts of one.
    if (undescribed_ && found_.sites.size() > 1) return *undescribed_;
    for (const auto& [id, group] : by_function) {
      UTRACEFS_TRY(check_in(keep_going, "finding the copies of a line"));
      add_sites(group.first, group.second);
    }
    if (found_.sites.empty()) return no_code();
    UTRACEFS_TRY(found_.settle());
    return std::move(found_);
  }

 private:
  void find_rows(DebugFiles::Unit& unit) {
    const Lines lines(unit.die);
    std::map<const char*, std::string> wanted;
    for (const char* name : lines.files()) {
      if (base_name(name) != base_name(typed_)) continue;
      std::string path = unit.die.whole_path(name);
      if (is_file(path, typed_)) wanted.emplace(name, std::move(path));
    }
    for (std::size_t i = 0; !wanted.empty() && i < lines.size(); ++i) {
      const Row row = lines[i];
      const auto file = wanted.find(row.file);
      if (!row.is_statement || row.ends_sequence || row.line == 0 || file == wanted.end() ||
          index_.files().unit_at(row.address) != &unit) {
        continue;
      }
      paths_.insert(file->second);
      lines_with_code_.insert(row.line);
      if (row.line == line_) rows_.push_back(row);
    }
  }

  Error no_code() const {
    if (paths_.empty()) {
      return {ENOENT, fmt::format("no code comes from a file {}", printable(typed_)),
              Cause::kUnknownSymbol};
    }
    std::vector<std::string> nearest;
    const auto after = lines_with_code_.upper_bound(line_);
    const auto before = lines_with_code_.lower_bound(line_);
    if (before != lines_with_code_.begin()) nearest.push_back(std::to_string(*std::prev(before)));
    if (after != lines_with_code_.end()) nearest.push_back(std::to_string(*after));
    return {ENOENT,
            fmt::format("line {} of {} has no code of its own; the nearest that have: {}", line_,
                        printable(typed_), list_some(nearest)),
            Cause::kUnknownSymbol};
  }

  /// The line at which a function starts, if the wanted line may be part of it; else 0.
  std::uint32_t start_of(const Die& function) const {
    if (function.tag() == DW_TAG_lexical_block || function.line() > line_) return 0;
    return function.file() == *paths_.begin() ? function.line() : 0;
  }

  /// The line's first instruction may belong to a function that it calls, or to none of its own.
  std::vector<Die> scopes_of_line(const Die& function, const std::vector<Die>& copies,
                                  ImageAddress address) const {
    std::vector<Die> scopes = scopes_at(function, address);
    Die owner;
    for (const Die& scope : scopes) {
      const std::uint32_t start = start_of(scope);
      const bool is_called_here = owner && scope.number(DW_AT_call_line) == line_ &&
                                  scope.file(DW_AT_call_file) == *paths_.begin();
      if (is_called_here) break;
      if (start != 0 && start >= start_of(owner)) owner = scope;
    }
    std::vector<Die> nearer;
    for (const Die& copy : copies) {
      if (start_of(copy) <= start_of(owner) || is_local_to(copy, owner)) continue;
      if (!nearer.empty() && start_of(copy) > start_of(nearer.front())) nearer.clear();
      if (nearer.empty() || start_of(copy) == start_of(nearer.front())) nearer.push_back(copy);
    }
    if (!nearer.empty()) {
      if (nearer.size() > 1) {
        std::erase_if(nearer, [&](const Die& copy) {
          return copy.entry() != address && !copy.contains(address - 1);
        });
      }
      if (nearer.size() != 1) return {};
      owner = nearer.front();
    }
    if (!owner) return {};
    scopes = scopes_of(function, owner);
    const std::vector<Die> inner = scopes_at(owner, address);
    const auto blocks_end =
        std::ranges::find(inner.begin() + 1, inner.end(), DW_TAG_inlined_subroutine, &Die::tag);
    if (!scopes.empty()) scopes.insert(scopes.end(), inner.begin() + 1, blocks_end);
    return scopes;
  }

  /// Whether `copy` is of a closure, which starts after its `owner` without ending it.
  static bool is_local_to(const Die& copy, const Die& owner) {
    return owner && (copy.name().starts_with("operator()") || copy.name().starts_with("{closure"));
  }

  void add_sites(const Die& function, std::vector<Row> rows) {
    const bool is_marked = marks_statements(function, Lines(function.unit()).rows_of(function));
    if (is_marked) {
      const std::uint32_t first = std::ranges::min(rows, {}, &Row::column).column;
      std::erase_if(rows, [&](const Row& row) { return row.column != first; });
    }
    const std::vector<Die> copies = copies_in(function);
    std::map<const void*, std::vector<ImageAddress>> by_owner;
    std::map<ImageAddress, Site> sites;
    for (const Row& row : rows) {
      Site site{row.address, row.address, scopes_of_line(function, copies, row.address), line_};
      site.is_inlined = site.is_copy = site.owner() != function;
      by_owner[site.owner().id()].push_back(row.address);
      sites.emplace(row.address, std::move(site));
    }
    const Flow flow(index_.files().image(), function);
    for (const auto& [owner, addresses] : by_owner) {
      for (const ImageAddress address : is_marked ? addresses : flow.first_reached(addresses)) {
        found_.sites.push_back(sites[address]);
        warn_of_unrolling(index_.files().image(), sites[address], found_);
      }
    }
  }

  Index& index_;
  std::string_view typed_;
  std::uint32_t line_;
  std::set<std::string> paths_;  ///< The files that match, and have code.
  std::set<std::uint32_t> lines_with_code_;
  std::vector<Row> rows_;
  std::optional<Error> undescribed_;
  Sites found_;
};

}  // namespace

Result<Sites> line_sites(Index& index, std::string_view file, std::uint32_t line,
                         const KeepGoing& keep_going) {
  return LineSearch(index, file, line).run(keep_going);
}

}  // namespace utracefs::probes::dwarf
