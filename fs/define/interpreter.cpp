#include "fs/define/interpreter.h"

#include <algorithm>
#include <utility>

#include "fs/control/preparation.h"
#include "fs/define/file_finder.h"
#include "fs/define/pattern.h"
#include "fs/synthetic/synthetic_definition.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

/// The events that `EVENT`, `GROUP/EVENT` or `GROUP/` names.
std::vector<Event*> events_to_delete(const Registry& registry, std::string_view name) {
  const auto [group_name, event_name] = cut(name, "/");
  if (!event_name) return registry.named(name);
  if (!event_name->empty()) {
    Event* event = registry.find(group_name, *event_name);
    return event == nullptr ? std::vector<Event*>() : std::vector{event};
  }
  const Registry::Group* group = registry.group(group_name);
  if (group == nullptr) return {};
  // The range constructor would walk the list twice.
  std::vector<Event*> events(group->events.size());
  std::ranges::copy(group->events, events.begin());
  return events;
}

bool reads_entry_argument(const ProbeCommand& command) {
  return std::ranges::any_of(command.arguments, [](const Argument& argument) {
    return argument.fetch.source == probes::FetchArg::Source::kArgument;
  });
}

}  // namespace

Job<Result<void>> Interpreter::run(Request& request, std::string_view command) {
  CommandLine line(command);
  const bool takes_all = !setting_.kind;
  if (command.starts_with('-') || (takes_all && command.starts_with('!')))
    return remove(request, line);
  if (command.starts_with('s') && takes_all && setting_.owner == nullptr) {
    return finished(define_dynamic_synthetic_event(setting_.registry, setting_.log, command));
  }
  const std::optional<Event::Kind> kind = probe_kind(line);
  if (!kind || setting_.kind.value_or(*kind) != *kind) return finished(Error{});
  return define_and_arm(request, std::move(line), *kind);
}

Job<Result<void>> Interpreter::remove(Request& request, const CommandLine& line) {
  const auto [verb, name] = cut(line.word(0), ":");
  if (!name || name->empty() || (verb.starts_with('-') && verb != "-")) return finished(Error{});
  const std::vector<std::string_view> words = line.words_from(1);
  std::vector<Definition*> chosen;
  const std::vector<Event*> events = events_to_delete(setting_.registry, *name);
  chosen.reserve(events.size());
  bool is_in_order = true;
  for (const Event* event : events) {
    if (setting_.kind.value_or(event->kind()) != event->kind()) continue;
    for (Definition* definition : event->definitions()) {
      if (definition->is_open_to(setting_.owner) && definition->matches(words)) {
        is_in_order =
            is_in_order && (chosen.empty() || chosen.back()->serial() < definition->serial());
        chosen.push_back(definition);
      }
    }
  }
  if (chosen.empty()) return finished(Error{ENOENT, {}});
  if (!is_in_order) std::ranges::sort(chosen, {}, &Definition::serial);
  return setting_.arming.remove(request, std::move(chosen));
}

Job<Result<void>> Interpreter::define_and_arm(Request& request, CommandLine line,
                                              Event::Kind kind) {
  Model::Events to_arm;
  const Result<void> defined = co_await define(request, line, to_arm);
  if (!defined && !defined.error().message.empty()) {
    setting_.log.add(log_source(kind), defined.error().message, line.text(),
                     defined.error().column);
  }
  if (!to_arm.empty()) UTRACEFS_JOB_TRY(co_await setting_.arming.arm(request, std::move(to_arm)));
  co_return defined;
}

Job<Result<void>> Interpreter::define(Request& request, const CommandLine& line,
                                      Model::Events& to_arm) {
  if (probe_kind(line) == Event::Kind::kUprobe && has_too_many_arguments(line)) {
    co_return Error{E2BIG, {}};
  }
  if (!path_in(line.word(1)).empty()) UTRACEFS_JOB_TRY(co_await find_file(request, line));
  const Result<ProbeCommand> command = parse_probe_command(line);
  if (!command) co_return co_await first_mistake(request, line, command.error());

  const ProbeRequest probe = {line, *command, file_, setting_.owner};
  if (command->location.kind == WrittenLocation::Kind::kPattern) {
    if (command->location.offset != 0) UTRACEFS_JOB_TRY(parse_probe_command(line, true));
    co_return co_await define_pattern(request, setting_.engine, setting_.definer, probe, to_arm);
  }
  const probes::Location location = probe.location();
  UTRACEFS_JOB_TRY(co_await prepare(request, setting_.engine, location));
  if (reads_entry_argument(*command) && setting_.engine.is_mid_function(location)) {
    UTRACEFS_JOB_TRY(setting_.definer.check_location(probe));
    UTRACEFS_JOB_TRY(parse_probe_command(line, true));
  }
  if (command->is_in_source() || setting_.definer.is_in_kernel(location)) {
    co_return co_await study_and_define(request, probe, to_arm);
  }
  const Result<void> defined = setting_.definer.define(probe, to_arm);
  const Cause cause = defined ? Cause::kOther : defined.error().cause;
  // Its debug file may have been installed since the binary was opened.
  if (cause == Cause::kUnknownSymbol) co_return co_await study_and_define(request, probe, to_arm);
  // Without a module the words are Linux's alone.
  if (cause == Cause::kAmbiguousSymbol && !command->location.module.empty()) {
    co_return co_await offer_spellings(request, probe, defined.error());
  }
  co_return defined;
}

Job<Result<void>> Interpreter::study_and_define(Request& request, ProbeRequest probe,
                                                Model::Events& to_arm) {
  const Result<probes::ProbeSpec> studied = co_await study(request, setting_.engine, probe.spec());
  if (!studied && studied.error().code == EINTR) co_return Error{EINTR, {}};
  if (!studied) co_return probe.refusal(studied.error());
  UTRACEFS_JOB_TRY(co_await prepare(request, setting_.engine, studied->location));
  probe.studied = &*studied;
  co_return setting_.definer.define(probe, to_arm);
}

Job<Error> Interpreter::offer_spellings(Request& request, ProbeRequest probe, Error error) {
  ProbeCommand whole = probe.command;
  whole.location.kind = WrittenLocation::Kind::kFunction;
  whole.arguments.clear();
  ProbeRequest asked = {probe.line, whole, probe.file, probe.owner};
  const Result<probes::ProbeSpec> studied = co_await study(request, setting_.engine, asked.spec());
  if (!studied) co_return error;
  asked.studied = &*studied;
  const Result<void> checked = setting_.definer.check_location(asked);
  co_return !checked && checked.error().cause == Cause::kAmbiguousSymbol ? checked.error() : error;
}

Job<Result<void>> Interpreter::find_file(Request& request, const CommandLine& line) {
  const std::string path(path_in(line.word(1)));
  if (path.empty() || path == path_) co_return Result<void>();
  const std::function<Result<probes::FileId>()> find = [path, writer = writer_] {
    return find_file_for(writer, path);
  };
  const Result<probes::FileId> found = co_await request.offload(find);
  if (!found) co_return line.error(line.word(1), found.error().message, found.error().code);
  path_ = path;
  file_ = *found;
  co_return Result<void>();
}

// Linux looks up a kprobe's symbol before it reads the event's name and the arguments.
Job<Error> Interpreter::first_mistake(Request& request, const CommandLine& line, Error error) {
  const Result<ProbeCommand> head = parse_probe_head(line);
  if (!head || head->kind != Event::Kind::kKprobe ||
      head->location.kind != WrittenLocation::Kind::kSymbol) {
    co_return error;
  }
  const ProbeRequest probe = {line, *head, file_, setting_.owner};
  const probes::Location location = probe.location();
  UTRACEFS_JOB_TRY(co_await prepare(request, setting_.engine, location));
  UTRACEFS_JOB_TRY(setting_.definer.check_location(probe));
  co_return parse_probe_command(line, setting_.engine.is_mid_function(location)).error();
}

}  // namespace utracefs::fs
