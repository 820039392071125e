#include "fs/define/interpreter.h"

#include <algorithm>
#include <utility>

#include "fs/define/file_finder.h"
#include "fs/define/pattern.h"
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
  return {group->events.begin(), group->events.end()};
}

}  // namespace

void Interpreter::run(std::string_view command, Done done) {
  line_ = CommandLine(command);
  const bool takes_all = !setting_.kind;
  if (command.starts_with('-') || (takes_all && command.starts_with('!'))) {
    remove(std::move(done));
    return;
  }
  if (command.starts_with('s') && setting_.define_synthetic) {
    done(setting_.define_synthetic(command));
    return;
  }
  const std::optional<Event::Kind> kind = probe_kind(line_);
  if (!kind || setting_.kind.value_or(*kind) != *kind) {
    done(Error{});
    return;
  }
  command_.kind = *kind;
  const std::string_view path = path_in(line_.word(1));
  if (*kind == Event::Kind::kUprobe && !path.empty() && path != path_) {
    find_file_and_define(done);
  } else {
    define(done);
  }
}

void Interpreter::remove(Done done) {
  const auto [verb, name] = cut(line_.word(0), ":");
  if (!name || name->empty() || (verb.starts_with('-') && verb != "-")) {
    done(Error{});
    return;
  }
  const std::vector<std::string_view> words = line_.words_from(1);
  std::vector<Definition*> chosen;
  for (const Event* event : events_to_delete(tracer().registry(), *name)) {
    if (setting_.kind.value_or(event->kind()) != event->kind()) continue;
    for (Definition* definition : event->definitions()) {
      if (definition->is_open_to(setting_.owner) && definition->matches(words))
        chosen.push_back(definition);
    }
  }
  if (chosen.empty()) {
    done(Error{ENOENT, {}});
    return;
  }
  if (!std::ranges::is_sorted(chosen, {}, &Definition::serial)) {
    std::ranges::sort(chosen, {}, &Definition::serial);
  }
  tracer().remove(chosen, std::move(done));
}

void Interpreter::find_file_and_define(const Done& done) {
  const std::string path(path_in(line_.word(1)));
  auto found = std::make_shared<Result<probes::FileId>>(Error{});
  tracer().loop().offload(
      [found, path, writer = writer_] { *found = find_file_for(writer, path); },
      [this, found, path, done] {
        if (!*found) {
          finish(line_.error(line_.word(1), found->error().message, found->error().code), done);
          return;
        }
        path_ = path;
        file_ = **found;
        define(done);
      });
}

void Interpreter::define(const Done& done) {
  Result<ProbeCommand> parsed = parse_probe_command(line_);
  if (!parsed) {
    explain(parsed.error(), done);
    return;
  }
  command_ = *std::move(parsed);
  if (command_.place.kind == Place::Kind::kPattern) {
    define_pattern(setting_.definer, request(),
                   [this, done](const auto& result) { finish(result, done); });
    return;
  }
  setting_.definer.when_prepared(
      request().location(), [this, done] { finish(setting_.definer.define(request()), done); });
}

// Linux looks at the place before the arguments, so a wrong one is the error to report.
void Interpreter::explain(const Error& error, const Done& done) {
  Result<ParsedPlace> parsed = parse_place(line_);
  if (!parsed || parsed->place.kind != Place::Kind::kSymbol || error.column < line_.column(2)) {
    finish(error, done);
    return;
  }
  command_.place = std::move(parsed->place);
  command_.on_return = parsed->on_return || line_.word(0).starts_with('r');
  setting_.definer.when_prepared(request().location(), [this, error, done] {
    const Result<void> checked = setting_.definer.check_place(request());
    finish(checked ? error : checked.error(), done);
  });
}

void Interpreter::finish(const Result<void>& result, const Done& done) {
  if (result) {
    tracer().apply(done);
    return;
  }
  const Error& error = result.error();
  if (!error.message.empty()) {
    tracer().top().error_log().add(log_source(command_.kind), error.message, line_.text(),
                                   error.column);
  }
  done(error);
}

}  // namespace utracefs::fs
