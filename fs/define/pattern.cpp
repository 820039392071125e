#include "fs/define/pattern.h"

#include <fmt/core.h>

#include <unordered_set>
#include <utility>

#include "fs/tree/steps.h"

namespace utracefs::fs {
namespace {

class PatternExpansion {
 public:
  PatternExpansion(Definer& definer, const ProbeRequest& request,
                   std::vector<probes::FunctionMatch> matches)
      : definer_(definer),
        pattern_(request),
        matches_(std::move(matches)),
        command_(request.command) {}

  /// Defines the next probe, once its file has been analysed.
  bool step(const Done& done) {
    if (next_ == matches_.size()) return false;
    const probes::FunctionMatch& match = matches_[next_++];
    aim_at(match);
    definer_.when_prepared(request().location(), [this, &match, done] {
      define(match);
      done({});
    });
    return true;
  }

  Result<void> finish() {
    if (skipped_.size() == matches_.size()) return skipped_.front().second;
    for (auto& [function, error] : skipped_) {
      definer_.note_skipped(command_.group, std::move(function), std::move(error.message));
    }
    return {};
  }

 private:
  ProbeRequest request() const { return {pattern_.line, command_, {}, pattern_.owner}; }

  void aim_at(const probes::FunctionMatch& match) {
    const Place& given = pattern_.command.place;
    command_.place = {Place::Kind::kSymbol, {}, match.name, given.offset};
    if (pattern_.command.event.empty()) command_.event = unused_name(match);
    command_.place.module = given.module.empty() ? match.module : given.module;
    if (!match.unique) {
      command_.place = {Place::Kind::kAddress, {}, {}, match.address.value + given.offset};
    }
  }

  /// Functions can share a name, or its start, which is all that an event's name has room for.
  std::string unused_name(const probes::FunctionMatch& match) {
    std::string name = default_event_name(command_);
    if (names_.insert(name).second) return name;
    const std::string suffix = fmt::format("_{:x}", match.address.value);
    return name.substr(0, kMaxNameLength - suffix.size()) + suffix;
  }

  void define(const probes::FunctionMatch& match) {
    const Result<void> result = definer_.define(request());
    if (result) return;
    skipped_.emplace_back(match.module.empty() ? match.name : match.module + ':' + match.name,
                          result.error());
  }

  Definer& definer_;
  ProbeRequest pattern_;
  std::vector<probes::FunctionMatch> matches_;
  ProbeCommand command_;
  std::size_t next_ = 0;
  std::unordered_set<std::string> names_;
  std::vector<std::pair<std::string, Error>> skipped_;
};

}  // namespace

void define_pattern(Definer& definer, const ProbeRequest& request, Done done) {
  const Place& place = request.command.place;
  auto matches = definer.tracer().engine().match_functions(place.module, place.name);
  if (!matches) {
    done(request.refusal(matches.error()));
    return;
  }
  if (matches->empty()) {
    done(request.line.error(request.line.word(1), "No function matches the pattern"));
    return;
  }
  auto expansion = std::make_shared<PatternExpansion>(definer, request, *std::move(matches));
  run_steps(
      [expansion](const Done& finish) { return expansion->step(finish); },
      [expansion, done = std::move(done)](const Result<void>&) { done(expansion->finish()); });
}

}  // namespace utracefs::fs
