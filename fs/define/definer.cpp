#include "fs/define/definer.h"

#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

constexpr std::size_t kPlaceWord = 1;

probes::ProbeSpec probe_spec(const ProbeRequest& request, ProbeDefinition* cookie) {
  const ProbeCommand& command = request.command;
  probes::ProbeSpec spec = {request.location(), command.on_return, command.max_active, {}, cookie};
  spec.args.reserve(command.arguments.size());
  for (const Argument& argument : command.arguments) spec.args.push_back(argument.fetch);
  return spec;
}

}  // namespace

probes::Location ProbeRequest::location() const {
  const Place& place = command.place;
  if (place.kind == Place::Kind::kFile) {
    return probes::FileLocation{file, place.offset, place.counter_offset};
  }
  if (place.kind == Place::Kind::kAddress) return probes::AddressLocation{place.offset};
  return probes::SymbolLocation{place.module, place.name, place.offset};
}

Error ProbeRequest::refusal(const Error& error) const {
  const auto at_place = [&](std::string_view message, int code) {
    Error worded = line.error(line.word(kPlaceWord), message, code);
    worded.cause = error.cause;
    return worded;
  };
  const bool is_fprobe = command.kind == Event::Kind::kFprobe;
  switch (error.cause) {
    case Cause::kNoTargets:
      return at_place(
          "No process is traced yet. Start one with 'utracefs run' or 'utracefs attach', or name "
          "the file, as in libc:malloc, to have the probe wait for it",
          EINVAL);
    case Cause::kUnknownSymbol:
      return at_place(is_fprobe ? "Failed to register probe event" : kBadPlaceMessage, EINVAL);
    case Cause::kUnknownDataSymbol:
      return at_place(kBadPlaceMessage, ENOENT);
    case Cause::kAmbiguousSymbol: {
      // A demangled name is ambiguous by its overloads, which the engine's message lists.
      const bool is_quoted = line.word(kPlaceWord).find('"') != std::string_view::npos;
      const std::string detail = is_quoted ? ": " + printable(error.message) : "";
      return at_place("The symbol is not unique" + detail, EINVAL);
    }
    case Cause::kNotInstructionBoundary:
      return at_place("Probe point is not an instruction boundary", EILSEQ);
    case Cause::kNotFunctionEntry:
      return at_place("Retprobe address must be an function entry", EINVAL);
    default:
      return at_place(printable(error.message), error.code);
  }
}

void Definer::when_prepared(const probes::Location& location, std::function<void()> then) {
  if (tracer_.engine().prepared(location)) {
    then();
  } else {
    tracer_.engine().prepare(location, std::move(then));
  }
}

Result<void> Definer::define(const ProbeRequest& request) {
  const ProbeCommand& command = request.command;
  Registry& registry = tracer_.registry();
  auto definition = std::make_unique<ProbeDefinition>(command);
  definition->owner = request.owner;
  Event* event = registry.find(command.group, command.event);

  Result<void> checked = check_entry_arguments(request);
  if (checked && event != nullptr) checked = check_sibling(request, *event, *definition);
  if (checked) checked = share_counter(request, *definition);
  if (!checked) {
    UTRACEFS_TRY(check_place(request));
    return checked;
  }
  const Result<probes::ProbeId> probe =
      tracer_.engine().register_probe(probe_spec(request, definition.get()));
  if (!probe) return request.refusal(probe.error());
  definition->probe = *probe;

  if (event != nullptr) {
    definition->owner = event->definitions().front()->owner;
    static_cast<ProbeEvent*>(event)->identities.insert(definition->identity());
    registry.append(*event, std::move(definition));
    if (event->active()) tracer_.note_change(*event);
    return {};
  }
  if (!skipped_.empty() && registry.group(command.group) == nullptr) skipped_.erase(command.group);
  Result<void> added = registry.add(std::make_shared<ProbeEvent>(command), std::move(definition));
  if (!added) tracer_.engine().unregister_async(*probe, [] {});
  return added;
}

Result<void> Definer::check_place(const ProbeRequest& request) {
  if (request.command.kind == Event::Kind::kUprobe) return {};
  const Result<probes::ProbeId> probe = tracer_.engine().register_probe(
      {request.location(), request.command.on_return, 0, {}, nullptr});
  if (probe) {
    tracer_.engine().unregister_async(*probe, [] {});
    return {};
  }
  const Cause cause = probe.error().cause;
  if (cause != Cause::kUnknownSymbol && cause != Cause::kAmbiguousSymbol &&
      cause != Cause::kNotFunctionEntry) {
    return {};
  }
  return request.refusal(probe.error());
}

Result<void> Definer::check_sibling(const ProbeRequest& request, Event& event,
                                    const ProbeDefinition& definition) {
  const auto clash = [&](std::size_t word, const char* message) {
    return Error{EEXIST, message, Cause::kOther, request.line.column(word)};
  };
  if (event.kind() != request.command.kind ||
      !event.definitions().front()->is_open_to(request.owner)) {
    return clash(0, "Given group/event name is already used by another event");
  }
  auto& existing = static_cast<ProbeEvent&>(event);
  if (existing.on_return() != request.command.on_return) {
    return clash(0, "Probe type is different from existing probe");
  }
  if (const auto index = existing.first_mismatch(request.command.arguments)) {
    return clash(kPlaceWord + 1 + *index, "Argument type or name is different from existing probe");
  }
  if (existing.identities.empty()) {
    existing.identities.insert(
        static_cast<ProbeDefinition*>(event.definitions().front())->identity());
  }
  if (existing.identities.contains(definition.identity())) {
    return clash(0, "There is already the exact same probe event");
  }
  return {};
}

Result<void> Definer::check_entry_arguments(const ProbeRequest& request) {
  const std::vector<Argument>& arguments = request.command.arguments;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (arguments[index].fetch.source != probes::FetchArg::Source::kArgument) continue;
    if (!tracer_.engine().is_mid_function(request.location())) break;
    const std::string_view word = request.line.word(kPlaceWord + 1 + index);
    return request.line.error(word.substr(word.find("$arg")), kNeedsEntryMessage);
  }
  return {};
}

Result<void> Definer::share_counter(const ProbeRequest& request, ProbeDefinition& definition) {
  const Place& place = request.command.place;
  if (place.kind != Place::Kind::kFile) return {};
  definition.file_place = {request.file, place.offset};
  if (!counters_) {
    if (place.counter_offset == 0) return {};
    counters_ = std::make_shared<Counters>();
    for (const auto& earlier : tracer_.registry().definitions()) {
      if (earlier->event().kind() != Event::Kind::kUprobe) continue;
      join_counter(static_cast<ProbeDefinition&>(*earlier), 0);
    }
  }
  join_counter(definition, place.counter_offset);
  if (*definition.counter_offset == place.counter_offset) return {};
  return request.line.error(request.line.word(kPlaceWord),
                            "Another probe there has a different reference counter");
}

void Definer::join_counter(ProbeDefinition& definition, std::uint64_t offset_if_first) {
  std::weak_ptr<const std::uint64_t>& shared = (*counters_)[definition.file_place];
  definition.counter_offset = shared.lock();
  if (definition.counter_offset) return;
  definition.counter_offset = std::shared_ptr<const std::uint64_t>(
      new std::uint64_t(offset_if_first),
      [counters = counters_, key = definition.file_place](const std::uint64_t* offset) {
        counters->erase(key);
        delete offset;
      });
  shared = definition.counter_offset;
}

void Definer::note_skipped(const std::string& group, std::string function, std::string reason) {
  if (!skipped_.contains(group)) forget_skipped_of_removed_groups();
  skipped_[group].insert_or_assign(std::move(function), std::move(reason));
}

const std::map<std::string, std::map<std::string, std::string>>& Definer::skipped() {
  forget_skipped_of_removed_groups();
  return skipped_;
}

void Definer::forget_skipped_of_removed_groups() {
  std::erase_if(skipped_, [this](const auto& entry) {
    return tracer_.registry().group(entry.first) == nullptr;
  });
}

}  // namespace utracefs::fs
