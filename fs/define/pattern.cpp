#include "fs/define/pattern.h"

#include <fmt/core.h>

#include <unordered_set>
#include <utility>

#include "fs/control/preparation.h"

namespace utracefs::fs {
namespace {

/// The command for one function after another.
class PatternExpansion {
 public:
  explicit PatternExpansion(const ProbeRequest& pattern)
      : pattern_(pattern), command_(pattern.command) {}

  /// The result lasts until the next call.
  ProbeRequest aim_at(const probes::FunctionMatch& match) {
    const WrittenLocation& given = pattern_.command.location;
    command_.location = {WrittenLocation::Kind::kSymbol, {}, match.name, given.offset};
    if (pattern_.command.event.empty()) command_.event = unused_name(match);
    command_.location.module = given.module.empty() ? match.module : given.module;
    if (!match.unique) {
      command_.location = {
          WrittenLocation::Kind::kAddress, {}, {}, match.address.value + given.offset};
    }
    return {pattern_.line, command_, {}, pattern_.owner};
  }

 private:
  /// Functions can share a name, or its start, which is all that an event's name has room for.
  std::string unused_name(const probes::FunctionMatch& match) {
    std::string name = default_event_name(command_);
    if (names_.insert(name).second) return name;
    const std::string suffix = fmt::format("_{:x}", match.address.value);
    return name.substr(0, kMaxNameLength - suffix.size()) + suffix;
  }

  const ProbeRequest& pattern_;
  ProbeCommand command_;
  std::unordered_set<std::string> names_;
};

std::string function_name(const probes::FunctionMatch& match) {
  return match.module.empty() ? match.name : match.module + ':' + match.name;
}

using Matches = Result<std::vector<probes::FunctionMatch>>;

Job<Matches> match_functions(Request& request, probes::Engine& engine,
                             const WrittenLocation& given) {
  const auto matches = std::make_shared<Matches>(Error{});
  const Latch found;
  engine.match_functions_async(given.module, given.name, [matches, found](Matches result) {
    *matches = std::move(result);
    found.set();
  });
  UTRACEFS_JOB_TRY(co_await request.wait(found));
  co_return std::move(*matches);
}

}  // namespace

Job<Result<void>> define_pattern(Request& request, probes::Engine& engine, Definer& definer,
                                 const ProbeRequest& pattern, Model::Events& to_arm) {
  const WrittenLocation& given = pattern.command.location;
  const probes::Location module = pattern.location();
  UTRACEFS_JOB_TRY(co_await prepare(request, engine, module));
  const auto matches = co_await match_functions(request, engine, given);
  if (!matches && matches.error().code == EINTR) co_return matches.error();
  if (!matches && matches.error().cause == Cause::kNoTargets) {
    co_return pattern.line.error(pattern.line.word(1),
                                 "No process is traced yet, and a pattern cannot wait for one. "
                                 "Start one with 'utracefs run' or 'utracefs attach'",
                                 EINVAL);
  }
  if (!matches) co_return pattern.refusal(matches.error());
  if (matches->empty()) {
    co_return pattern.line.error(pattern.line.word(1), "No function matches the pattern");
  }

  PatternExpansion expansion(pattern);
  std::vector<std::pair<std::string, Error>> skipped;
  for (const probes::FunctionMatch& match : *matches) {
    if (request.is_due()) UTRACEFS_JOB_TRY(co_await request.give_way());
    ProbeRequest probe = expansion.aim_at(match);
    const probes::Location location = probe.location();
    UTRACEFS_JOB_TRY(co_await prepare(request, engine, location));
    Result<probes::ProbeSpec> studied = probes::ProbeSpec();
    if (definer.is_in_kernel(location)) {
      studied = co_await study(request, engine, probe.spec());
      if (!studied && studied.error().code == EINTR) co_return Error{EINTR, {}};
      if (studied) probe.studied = &*studied;
    }
    const Result<void> defined =
        studied ? definer.define(probe, to_arm) : probe.refusal(studied.error());
    if (!defined) skipped.emplace_back(function_name(match), defined.error());
  }
  if (skipped.size() == matches->size()) co_return skipped.front().second;
  for (auto& [function, error] : skipped) {
    definer.note_skipped(pattern.command.group, std::move(function), std::move(error.message));
  }
  co_return Result<void>();
}

}  // namespace utracefs::fs
