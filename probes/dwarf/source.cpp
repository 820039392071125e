#include "probes/dwarf/source.h"

#include <fmt/core.h>

#include <charconv>
#include <mutex>
#include <set>

#include "probes/base/text.h"
#include "probes/dwarf/describe.h"
#include "probes/dwarf/names.h"
#include "probes/dwarf/types.h"
#include "probes/dwarf/variables.h"

namespace utracefs::probes {
namespace {

constexpr std::size_t kMostMembersOfParameter = 8;

Result<std::vector<Marker>> find_marker(const Image& image, const SourceQuery& query) {
  // A marker that is written gc-start in a provider's file is called gc__start in the note.
  std::string name;
  for (const char c : query.name) name += c == '-' ? "__" : std::string(1, c);
  std::vector<Marker> found;
  std::set<std::string> others;
  for (Marker& marker : read_markers(image)) {
    others.insert(printable(marker.provider + ':' + marker.name));
    if (marker.provider == query.scope && marker.name == name) found.push_back(std::move(marker));
  }
  std::ranges::sort(found, {}, &Marker::address);
  found.erase(std::ranges::unique(found, {}, &Marker::address).begin(), found.end());
  if (!found.empty()) return found;
  return Error{ENOENT,
               fmt::format("no marker {}:{}; there are: {}", printable(query.scope),
                           printable(query.name), dwarf::list_some({others.begin(), others.end()})),
               Cause::kUnknownSymbol};
}

/// N for `$argN`.
std::optional<std::uint64_t> argument_number(std::string_view text) {
  std::uint64_t number = 0;
  if (!text.starts_with("$arg") ||
      std::from_chars(text.begin() + 4, text.end(), number).ptr != text.end()) {
    return std::nullopt;
  }
  return number;
}

/// Leaves out the sites that have no return of their own.
Result<void> keep_returning_sites(const Image& image, dwarf::Sites& found) {
  std::vector<std::string> inlined;
  std::erase_if(found.sites, [&](const dwarf::Site& site) {
    if (site.is_inlined) inlined.push_back(dwarf::name_address(image, site.address));
    return site.is_inlined;
  });
  if (inlined.empty()) return {};
  found.notes.push_back("an inlined copy takes no return probe, so these are not covered: " +
                        dwarf::list_some(inlined));
  if (!found.sites.empty()) return {};
  return Error{EINVAL, found.notes.back(), Cause::kUnsafeSite};
}

/// The ways to show a parameter: itself or, if it is a small struct, each of its members.
std::vector<Parameters::Field> fields_of(const dwarf::Die& parameter) {
  const std::string name(parameter.name());
  const dwarf::Die type = dwarf::peel(parameter.type());
  std::vector<Parameters::Field> fields;
  if (type.is_class() && !dwarf::text_layout(type)) {
    for (const std::string& member : dwarf::member_names(type)) {
      fields.push_back({fmt::format("{}_{}", name, member), fmt::format("{}.{}", name, member)});
    }
  }
  if (fields.empty() || fields.size() > kMostMembersOfParameter) return {{name, name}};
  return fields;
}

}  // namespace

struct DebugSource::State {
  using Turn = std::unique_lock<std::timed_mutex>;

  /// Waits until no other thread is using libdw.
  Result<Turn> take_turn(const KeepGoing& keep_going) {
    Turn turn(mutex, std::try_to_lock);
    while (!turn) {
      UTRACEFS_TRY(check_in(keep_going, "waiting for debug information"));
      static_cast<void>(
          turn.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(50)));
    }
    return turn;
  }

  Result<void> open(const KeepGoing& keep_going) {
    if (index) return {};
    auto opened = dwarf::DebugFiles::open(*image, keep_going);
    UTRACEFS_TRY(opened);
    files = *std::move(opened);
    index.emplace(*files);
    return {};
  }

  /// Takes a turn, and opens the debug information.
  Result<Turn> enter(const KeepGoing& keep_going) {
    Result<Turn> turn = take_turn(keep_going);
    UTRACEFS_TRY(turn);
    UTRACEFS_TRY(open(keep_going));
    return turn;
  }

  /// Of any query but a marker's. For a line, the debug information must be open.
  Result<dwarf::Sites> find_sites(const SourceQuery& query, const KeepGoing& keep_going) {
    if (query.kind == SourceQuery::Kind::kLine) {
      return dwarf::line_sites(*index, query.scope, query.line, keep_going);
    }
    if (query.kind == SourceQuery::Kind::kAddress) {
      const Result<dwarf::Site> site = index ? dwarf::site_at(*index, query.address) : Error{};
      return dwarf::Sites{{site ? *site : dwarf::Site{query.address, query.address}}, {}};
    }
    auto found = dwarf::function_sites(*image, index ? &*index : nullptr, query.name, query.scope,
                                       keep_going);
    if (found && found->sites.empty()) {
      return Error{EINVAL, found->notes.empty() ? "it has no code" : found->notes.front(),
                   Cause::kUnsafeSite};
    }
    if (found && query.on_return) UTRACEFS_TRY(keep_returning_sites(*image, *found));
    return found;
  }

  Result<Value> evaluate(const dwarf::Site& site, bool on_return, std::string_view text,
                         const KeepGoing& keep_going) {
    const Result<Expression> expression = parse_expression(text);
    UTRACEFS_TRY(expression);
    UTRACEFS_TRY(check_in(keep_going, "finding variables"));
    return dwarf::Variables(*index, site, on_return, keep_going).evaluate(*expression);
  }

  /// A variable at a marker, which is seen as from the innermost scope there.
  Result<Value> evaluate_at_marker(const Marker& marker, std::string_view text,
                                   const KeepGoing& keep_going) {
    if (const auto number = argument_number(text)) return marker_argument(*image, marker, *number);
    if (text.starts_with('$')) return Error{EINVAL, "a marker's argument has no members"};
    const Result<Turn> turn = enter(keep_going);
    UTRACEFS_TRY(turn);
    const Result<dwarf::Die> function = index->function_at(marker.address);
    UTRACEFS_TRY(function);
    return evaluate({marker.address, marker.address, dwarf::scopes_at(*function, marker.address)},
                    false, text, keep_going);
  }

  std::shared_ptr<const Image> image;
  std::timed_mutex mutex;  ///< Guards the rest.
  std::unique_ptr<dwarf::DebugFiles> files;
  std::optional<dwarf::Index> index;
};

DebugSource::DebugSource(std::shared_ptr<const Image> image) : state_(std::make_unique<State>()) {
  state_->image = std::move(image);
}

DebugSource::~DebugSource() = default;

Result<Resolution> DebugSource::resolve(const SourceQuery& query,
                                        std::span<const std::string> expressions,
                                        const KeepGoing& keep_going) {
  Resolution resolution;
  if (query.kind == SourceQuery::Kind::kMarker) {
    const auto markers = find_marker(*state_->image, query);
    UTRACEFS_TRY(markers);
    for (const Marker& marker : *markers) {
      SourceSite& site =
          resolution.sites.emplace_back(SourceSite{marker.address, marker.semaphore});
      for (const std::string& text : expressions) {
        site.values.push_back(state_->evaluate_at_marker(marker, text, keep_going));
      }
      site.stand_in = find_guard(*state_->image, marker, site.values);
    }
    return resolution;
  }

  const auto turn = state_->take_turn(keep_going);
  UTRACEFS_TRY(turn);
  const Result<void> opened = state_->open(keep_going);
  const bool needs_it = query.kind == SourceQuery::Kind::kLine || !query.scope.empty();
  if (!opened && (opened.error().code == EINTR || needs_it)) return opened.error();
  Result<dwarf::Sites> found = state_->find_sites(query, keep_going);
  if (!found && !opened && found.error().cause == Cause::kUnknownSymbol) {
    return Error{ENOENT, found.error().message + "; " + opened.error().message,
                 Cause::kUnknownSymbol};
  }
  UTRACEFS_TRY(found);
  resolution.notes = std::move(found->notes);
  if (!found->look_unrolled.empty()) {
    resolution.notes.push_back(
        "hits may be too few, since the code looks unrolled and LLVM marks only its first copy "
        "(-fno-unroll-loops avoids that): " +
        dwarf::list_some(found->look_unrolled));
  } else if (found->may_be_unrolled) {
    resolution.remarks.emplace_back("if LLVM has unrolled it, only the first copy is covered");
  }
  if (!opened)
    resolution.remarks.push_back("inlined copies are not covered: " + opened.error().message);
  for (const dwarf::Site& each : found->sites) {
    SourceSite& site = resolution.sites.emplace_back(SourceSite{each.address, {}, each.is_copy});
    for (const std::string& text : expressions) {
      site.values.push_back(opened ? state_->evaluate(each, query.on_return, text, keep_going)
                                   : opened.error());
      if (!site.values.back() && site.values.back().error().code == EINTR) {
        return site.values.back().error();
      }
    }
  }
  return resolution;
}

Result<Parameters> DebugSource::parameters(const SourceQuery& query, const KeepGoing& keep_going) {
  Parameters parameters;
  if (query.kind == SourceQuery::Kind::kMarker) {
    const auto markers = find_marker(*state_->image, query);
    UTRACEFS_TRY(markers);
    for (std::size_t i = 1; i <= markers->front().arguments.size(); ++i) {
      parameters.fields.push_back({fmt::format("arg{}", i), fmt::format("$arg{}", i)});
    }
    return parameters;
  }
  const auto turn = state_->enter(keep_going);
  UTRACEFS_TRY(turn);
  const Result<dwarf::Sites> found = state_->find_sites(query, keep_going);
  UTRACEFS_TRY(found);
  const dwarf::Die function = found->sites.front().owner();
  if (!function) return Error{ENOENT, "no debug information describes this code"};
  std::set<std::string_view> seen;
  for (const dwarf::Die& parameter : dwarf::parameters_of(function)) {
    const bool is_hidden = parameter.flag(DW_AT_artificial) && parameter.name() != "this";
    if (parameter.name().empty() || is_hidden || !seen.insert(parameter.name()).second) continue;
    for (Parameters::Field& field : fields_of(parameter)) {
      Result<Value> value = Value{};
      for (auto site = found->sites.begin(); value && site != found->sites.end(); ++site) {
        value = state_->evaluate(*site, query.on_return, field.expression, keep_going);
      }
      if (value) {
        parameters.fields.push_back(std::move(field));
      } else if (value.error().code == EINTR) {
        return value.error();
      } else {
        parameters.notes.push_back("$arg* leaves one out: " + value.error().message);
      }
    }
  }
  return parameters;
}

std::map<ImageAddress, std::size_t> DebugSource::count_copies(
    const std::set<ImageAddress>& functions, const KeepGoing& keep_going) {
  const Image& image = *state_->image;
  std::map<std::string_view, std::set<ImageAddress>> clones;
  for (const Symbol& symbol : image.symbols()) {
    if (symbol.kind != Symbol::Kind::kFunction || symbol.name.find('.') == symbol.name.npos)
      continue;
    const dwarf::SymbolRole role = dwarf::role_of(symbol.name);
    if (!role.is_fragment) clones[role.function].insert(symbol.address);
  }
  std::map<ImageAddress, std::size_t> counts;
  const auto turn = state_->take_turn(keep_going);
  if (!turn) return counts;
  const bool is_described =
      state_->index || (image.file().section(".debug_info") != nullptr && state_->open(keep_going));
  for (const ImageAddress address : functions) {
    const Symbol* symbol = image.symbol_at(address);
    const std::set<ImageAddress>& others =
        clones[symbol != nullptr ? dwarf::role_of(symbol->name).function : ""];
    counts[address] =
        others.size() - others.count(address) +
        (is_described ? dwarf::count_inlined_copies(*state_->index, address, keep_going) : 0);
  }
  return counts;
}

Result<void> DebugSource::find_symbols(const KeepGoing& keep_going) {
  if (!state_->image->lacks_symbols()) return {};
  UTRACEFS_TRY(dwarf::obtain_debug_file(*state_->image, ".symtab", keep_going));
  return {};
}

const Image& DebugSource::image() const { return *state_->image; }

Result<std::vector<Declaration>> DebugSource::declarations(std::span<const ImageAddress> functions,
                                                           const KeepGoing& keep_going) {
  const auto turn = state_->enter(keep_going);
  UTRACEFS_TRY(turn);
  return dwarf::describe_functions(*state_->index, functions, keep_going);
}

Result<std::vector<LineVariables>> DebugSource::lines_of(std::string_view name,
                                                         std::string_view file,
                                                         const KeepGoing& keep_going) {
  const auto turn = state_->enter(keep_going);
  UTRACEFS_TRY(turn);
  return dwarf::describe_lines(*state_->index, name, file, keep_going);
}

Result<std::set<std::string>> DebugSource::files(const KeepGoing& keep_going) {
  const auto turn = state_->enter(keep_going);
  UTRACEFS_TRY(turn);
  return dwarf::list_source_files(*state_->files, keep_going);
}

Result<SourceLine> DebugSource::line_at(ImageAddress address, const KeepGoing& keep_going) {
  const auto turn = state_->enter(keep_going);
  UTRACEFS_TRY(turn);
  return dwarf::find_line(*state_->index, address);
}

}  // namespace utracefs::probes
