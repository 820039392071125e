#include "probes/engine/modules/study.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "probes/base/text.h"
#include "probes/code/code_facts.h"
#include "probes/code/planner.h"
#include "probes/dwarf/site.h"
#include "probes/engine/modules/typing.h"

namespace utracefs::probes {
namespace {

using LocationKind = SymbolLocation::Kind;

/// What to ask the source about `arg`, or "".
std::string expression_of(const FetchArg& arg) {
  if (arg.source == FetchArg::Source::kExpression) return arg.text;
  if (arg.source == FetchArg::Source::kArgument) return fmt::format("$arg{}", arg.number);
  return arg.typing == FetchArg::Typing::kOpen ? "$retval" : "";
}

const Result<Value>* value_in(const Study::Answer& answer, const SourceSite& site,
                              const FetchArg& arg) {
  const auto found = std::ranges::find(answer.expressions, expression_of(arg));
  if (found == answer.expressions.end()) return nullptr;
  return &site.values[found - answer.expressions.begin()];
}

/// Whether a quoted name still means one symbol: an IFUNC, a version, or one piece of a function.
bool means_one_symbol(const SymbolLocation& where, const Image& image) {
  if (where.kind != LocationKind::kFunction) return where.kind == LocationKind::kSymbol;
  if (!where.scope.empty()) return false;
  const auto symbol = image.find(where.symbol);
  return symbol && ((*symbol)->kind != Symbol::Kind::kFunction ||
                    where.symbol.find_first_of("@.") != std::string::npos);
}

/// For a location that names no module: the first that has such a symbol, or else the executable.
std::uint32_t likely_module(const SymbolLocation& where, const Program& program) {
  for (std::uint32_t i = 0; where.scope.empty() && i < program.modules.size(); ++i) {
    const auto symbol = program.modules[i].image().find(where.symbol);
    if (symbol || symbol.error().cause != Cause::kUnknownSymbol) return i;
  }
  return 0;
}

Result<void> spell_out_parameters(DebugSource& source, const SourceQuery& query,
                                  Study::Answer& answer, std::vector<std::string>& notes,
                                  const KeepGoing& keep_going) {
  const auto all = std::ranges::find(answer.args, FetchArg::Source::kParameters, &FetchArg::source);
  if (all == answer.args.end()) return {};
  Result<Parameters> parameters = source.parameters(query, keep_going);
  if (!parameters) {
    Error error = parameters.error();
    // An address has been found already, so the fault is the argument's.
    if (query.kind == SourceQuery::Kind::kAddress && error.code != EINTR) {
      error.column = static_cast<int>(all - answer.args.begin()) + 1;
    }
    return error;
  }
  std::vector<FetchArg> fields(parameters->fields.size(), *all);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    fields[i].source = FetchArg::Source::kExpression;
    fields[i].text = parameters->fields[i].expression;
    fields[i].name = parameters->fields[i].name;
  }
  answer.args.insert(answer.args.erase(all), fields.begin(), fields.end());
  notes = std::move(parameters->notes);
  return {};
}

/// One copy that takes no probe is no reason to refuse the others. Returns false if all are so.
bool leave_out_unfit_sites(const Binary& binary, bool on_return, Study::Answer& answer) {
  // A guarded marker is often one byte, right before where its guard jumps to.
  for (SourceSite& site : answer.resolution->sites) {
    if (site.stand_in && !plan_patch(*binary.code, site.address, {}) &&
        plan_patch(*binary.code, *site.stand_in, {}) &&
        !binary.code->facts().entered.intersects({*site.stand_in + 1, site.address + 1})) {
      site.address = *site.stand_in;
    }
  }
  std::ranges::sort(answer.resolution->sites, {}, &SourceSite::address);
  const auto check = [&](const SourceSite& site) -> Result<void> {
    if (on_return) UTRACEFS_TRY(binary.code->check_return_probe(site.address));
    UTRACEFS_TRY(check_site_alone(*binary.code, site.address));
    for (const FetchArg& arg : answer.args) {
      if (site.is_copy && arg.source == FetchArg::Source::kArgument) {
        UTRACEFS_TRY(*value_in(answer, site, arg));
      }
    }
    return {};
  };
  std::vector<std::string> unfit;
  std::optional<Error> first;
  std::erase_if(answer.resolution->sites, [&](const SourceSite& site) {
    const Result<void> fit = check(site);
    if (fit) return false;
    unfit.push_back(fmt::format("{}: {}", dwarf::name_address(*binary.image, site.address),
                                fit.error().message));
    if (!first) first = Error{fit.error().code, unfit.back(), fit.error().cause};
    return true;
  });
  if (answer.resolution->sites.empty()) {
    answer.resolution = *first;
    return false;
  }
  if (first) answer.resolution->notes.push_back("not covered: " + dwarf::list_some(unfit));
  return true;
}

/// Checks that each site has each expression, and gives a type to those that are open.
Result<void> settle_types(const Binary& binary, Study::Answer& answer) {
  Resolution& resolution = *answer.resolution;
  for (FetchArg& arg : answer.args) {
    const bool is_open = arg.typing == FetchArg::Typing::kOpen;
    if (arg.source != FetchArg::Source::kExpression && !is_open) continue;
    std::vector<ValueType> types;
    Result<void> found;
    for (auto site = resolution.sites.begin(); found && site != resolution.sites.end(); ++site) {
      const Result<Value>& value = *value_in(answer, *site, arg);
      if (value) {
        types.push_back(value->type);
        continue;
      }
      const std::string where = dwarf::name_address(*binary.image, site->address);
      found = Error{value.error().code, fmt::format("{}: {}", where, value.error().message),
                    Cause::kOther, arg.origin + 1};
    }
    if (!found && arg.source == FetchArg::Source::kReturnValue) {
      // A result whose type is not known is still the register, as on Linux.
      arg.typing = FetchArg::Typing::kGiven;
      resolution.remarks.push_back(found.error().message);
      continue;
    }
    UTRACEFS_TRY(found);
    if (!is_open) continue;
    arg.text = expression_of(arg);
    arg.source = FetchArg::Source::kExpression;
    arg.take_type(common_type(types));
  }
  return {};
}

}  // namespace

Result<std::vector<Study::Subject>> Study::subjects(const Program& program) const {
  std::vector<Subject> found;
  const auto add_sites = [&](const FixedLocation& location) -> Result<void> {
    const auto sites = resolve(location, program);
    UTRACEFS_TRY(sites);
    for (const auto [module, address] : *sites) {
      found.push_back({module, {program.modules[module].binary, address}});
    }
    return {};
  };
  const auto* where = std::get_if<SymbolLocation>(&location_);
  if (where == nullptr || where->kind == LocationKind::kSymbol) {
    UTRACEFS_TRY(add_sites(location_));
    return found;
  }
  const std::uint32_t likely = where->module.empty() ? likely_module(*where, program) : 0;
  for (std::uint32_t position = 0; position < program.modules.size(); ++position) {
    const Module& module = program.modules[position];
    if (where->module.empty() ? position != likely : !names_module(*where, module)) continue;
    if (means_one_symbol(*where, module.image())) {
      SymbolLocation plain = *where;
      plain.kind = LocationKind::kSymbol;
      found.clear();
      UTRACEFS_TRY(add_sites(plain));
      break;
    }
    found.push_back({position, {module.binary, {}}});
  }
  return found;
}

const Study::Answer* Study::answer_to(const Binary& binary, ImageAddress address) const {
  const auto found = findings_.find({&binary, address});
  return found != findings_.end() && !found->second.binary.expired() ? &found->second.answer
                                                                     : nullptr;
}

std::optional<Study::Question> Study::next_question(const Program& program) const {
  const auto all = subjects(program);
  if (!all || *abandoned) return std::nullopt;
  for (const auto& [module, question] : *all) {
    if (!has_answer(question)) return question;
  }
  return std::nullopt;
}

Study::Errand Study::errand(const Question& question) const {
  SourceQuery query{.address = question.address, .on_return = on_return_};
  if (question.address.value == 0) {
    const auto& where = std::get<SymbolLocation>(location_);
    query.kind = where.kind == LocationKind::kLine     ? SourceQuery::Kind::kLine
                 : where.kind == LocationKind::kMarker ? SourceQuery::Kind::kMarker
                                                       : SourceQuery::Kind::kFunction;
    query.scope = where.scope;
    query.name = where.symbol;
    query.line = where.line;
  }
  return [source = question.binary->source, query, args = args_](const KeepGoing& keep_going) {
    Answer answer{has_open_types(args), args, {}};
    std::vector<std::string> notes;
    if (const auto spelt = spell_out_parameters(*source, query, answer, notes, keep_going);
        !spelt) {
      answer.resolution = spelt.error();
      return answer;
    }
    for (const FetchArg& arg : answer.args) answer.expressions.push_back(expression_of(arg));
    std::erase(answer.expressions, "");
    answer.resolution = source->resolve(query, answer.expressions, keep_going);
    if (answer.resolution) std::ranges::move(notes, std::back_inserter(answer.resolution->notes));
    return answer;
  };
}

std::vector<std::string> Study::accept(const Question& question, Answer answer) {
  const Binary& binary = *question.binary;
  const bool is_outdated = answer.was_open && !has_open_types(args_);
  if (is_outdated || has_answer(question)) return {};
  std::vector<std::string> news;
  if (answer.resolution && leave_out_unfit_sites(binary, on_return_, answer)) {
    if (const Result<void> settled = settle_types(binary, answer); !settled) {
      answer.resolution = settled.error();
    } else {
      args_ = answer.args;
      for (const std::string& note : answer.resolution->notes) {
        if (told_.insert(note).second) news.push_back(printable(describe(location_)) + ": " + note);
      }
    }
  }
  std::erase_if(findings_, [](const auto& entry) { return entry.second.binary.expired(); });
  findings_.emplace(Key(&binary, question.address), Finding{question.binary, std::move(answer)});
  return news;
}

void Study::forget_failures() {
  std::erase_if(findings_, [](const auto& entry) { return !entry.second.answer.resolution; });
}

Result<std::vector<ProgramAddress>> Study::sites(const Program& program) const {
  const auto all = subjects(program);
  UTRACEFS_TRY(all);
  const auto* where = std::get_if<SymbolLocation>(&location_);
  std::vector<ProgramAddress> sites;
  std::optional<Error> unknown;
  for (const auto& [module, question] : *all) {
    const Answer* answer = answer_to(*question.binary, question.address);
    if (answer == nullptr) continue;
    if (answer->resolution) {
      for (const SourceSite& site : answer->resolution->sites)
        sites.push_back({module, site.address});
      continue;
    }
    Error error = answer->resolution.error();
    // Where no module is named, a program without debug information is just some other program.
    if (question.address.value == 0 && where->module.empty() && error.code == ENOENT &&
        error.column == 0) {
      error.cause = Cause::kUnknownSymbol;
    }
    if (error.cause != Cause::kUnknownSymbol) return error;
    unknown = std::move(error);
  }
  if (sites.empty() && unknown) return *unknown;
  return sites;
}

std::pair<const Study::Answer*, const SourceSite*> Study::find_site(const Binary& binary,
                                                                    ImageAddress site) const {
  for (const ImageAddress asked : {site, ImageAddress{}}) {
    const Answer* answer = answer_to(binary, asked);
    if (answer == nullptr || !answer->resolution) continue;
    const std::vector<SourceSite>& sites = answer->resolution->sites;
    const auto found = std::ranges::lower_bound(sites, site, {}, &SourceSite::address);
    if (found != sites.end() && found->address == site) return {answer, &*found};
  }
  return {};
}

const Value* Study::value(const FetchArg& arg, const Binary& binary, ImageAddress site) const {
  const auto [answer, found] = find_site(binary, site);
  const bool is_named = arg.source == FetchArg::Source::kExpression;
  if (found == nullptr ||
      !(is_named || (arg.source == FetchArg::Source::kArgument && found->is_copy))) {
    return nullptr;
  }
  const Result<Value>* value = value_in(*answer, *found, arg);
  return value != nullptr && *value ? &**value : nullptr;
}

ImageAddress Study::semaphore(const Binary& binary, ImageAddress site) const {
  const SourceSite* found = find_site(binary, site).second;
  return found != nullptr ? found->semaphore : ImageAddress{};
}

std::string Study::remarks(const Binary& binary) const {
  const Answer* answer = answer_to(binary, {});
  if (answer == nullptr || !answer->resolution) return {};
  std::vector<std::string> all = answer->resolution->notes;
  std::ranges::copy(answer->resolution->remarks, std::back_inserter(all));
  return fmt::format("{}", fmt::join(all, "; "));
}

}  // namespace utracefs::probes
