#include "fs/define/definer.h"

#include <algorithm>

#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

constexpr std::size_t kLocationWord = 1;

probes::ProbeSpec probe_spec(const ProbeRequest& request, ProbeDefinition* cookie) {
  const ProbeCommand& command = request.command;
  probes::ProbeSpec spec = {request.location(), command.on_return, command.max_active, {}, cookie};
  spec.args.reserve(command.arguments.size());
  for (const Argument& argument : command.arguments) spec.args.push_back(argument.fetch);
  return spec;
}

}  // namespace

probes::Location ProbeRequest::location() const {
  const WrittenLocation& location = command.location;
  if (location.kind == WrittenLocation::Kind::kFile) {
    return probes::FileLocation{file, location.offset, location.counter_offset};
  }
  if (location.kind == WrittenLocation::Kind::kAddress)
    return probes::AddressLocation{location.offset};
  return probes::SymbolLocation{location.module, location.name, location.offset};
}

Error ProbeRequest::refusal(const Error& error) const {
  const auto at_location = [&](std::string_view message, int code) {
    Error worded = line.error(line.word(kLocationWord), message, code);
    worded.cause = error.cause;
    return worded;
  };
  const bool is_fprobe = command.kind == Event::Kind::kFprobe;
  switch (error.cause) {
    case Cause::kNoTargets:
      return at_location(
          "No process is traced yet. Start one with 'utracefs run' or 'utracefs attach', or name "
          "the file, as in libc:malloc, to have the probe wait for it",
          EINVAL);
    case Cause::kUnknownSymbol:
      return at_location(is_fprobe ? "Failed to register probe event" : kBadLocationMessage,
                         EINVAL);
    case Cause::kUnknownDataSymbol:
      return at_location(kBadLocationMessage, ENOENT);
    case Cause::kAmbiguousSymbol: {
      // A demangled name is ambiguous by its overloads, which the engine's message lists.
      const bool is_quoted = line.word(kLocationWord).find('"') != std::string_view::npos;
      const std::string detail = is_quoted ? ": " + printable(error.message) : "";
      return at_location("The symbol is not unique" + detail, EINVAL);
    }
    case Cause::kNotInstructionBoundary:
      return at_location("Probe point is not an instruction boundary", EILSEQ);
    case Cause::kNotFunctionEntry:
      return at_location("Retprobe address must be an function entry", EINVAL);
    default:
      return at_location(printable(error.message), error.code);
  }
}

Result<void> Definer::define(const ProbeRequest& request, Model::Events& to_arm) {
  const ProbeCommand& command = request.command;
  auto definition = std::make_unique<ProbeDefinition>(command);
  definition->owner = request.owner;
  Event* event = registry_.find(command.group, command.event);

  Result<void> checked = share_counter(request, *definition);
  if (checked && event != nullptr) checked = check_sibling(request, *event, *definition);
  if (!checked) {
    UTRACEFS_TRY(check_location(request));
    return checked;
  }
  const Result<probes::ProbeId> probe =
      engine_.register_probe(probe_spec(request, definition.get()));
  if (!probe) return first_refusal(request, probe.error());
  definition->probe = *probe;

  if (event != nullptr) {
    definition->owner = event->definitions().front()->owner;
    static_cast<ProbeEvent*>(event)->identities.insert(definition->identity());
    registry_.append(*event, std::move(definition));
    if (event->active() && (to_arm.empty() || to_arm.back().get() != event)) {
      to_arm.push_back(event->shared_from_this());
    }
    return {};
  }
  if (!skipped_.empty() && registry_.group(command.group) == nullptr) skipped_.erase(command.group);
  Result<void> added = registry_.add(std::make_shared<ProbeEvent>(command), std::move(definition));
  if (!added) engine_.unregister_async(*probe, [] {});
  return added;
}

// Linux looks up the symbols of arguments before it decodes an instruction, or finds an fprobe's.
Error Definer::first_refusal(const ProbeRequest& request, const Error& error) {
  const bool is_found_late =
      error.cause == Cause::kNotInstructionBoundary ||
      (error.cause == Cause::kUnknownSymbol && request.command.kind == Event::Kind::kFprobe);
  const auto names_nothing = [this](const Argument& argument) {
    return argument.fetch.source == probes::FetchArg::Source::kSymbol &&
           !engine_.symbols().address_of(argument.fetch.text);
  };
  if (is_found_late && std::ranges::any_of(request.command.arguments, names_nothing)) {
    return request.refusal({ENOENT, {}, Cause::kUnknownDataSymbol});
  }
  return request.refusal(error);
}

Result<void> Definer::check_location(const ProbeRequest& request) {
  if (request.command.kind != Event::Kind::kKprobe) return {};
  const Result<probes::ProbeId> probe =
      engine_.register_probe({request.location(), request.command.on_return, 0, {}, nullptr});
  if (probe) {
    engine_.unregister_async(*probe, [] {});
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
    return clash(kLocationWord + 1 + *index,
                 "Argument type or name is different from existing probe");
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

Result<void> Definer::share_counter(const ProbeRequest& request, ProbeDefinition& definition) {
  const WrittenLocation& location = request.command.location;
  if (location.kind != WrittenLocation::Kind::kFile) return {};
  definition.file_location = {request.file, location.offset};
  if (!counters_) {
    if (location.counter_offset == 0) return {};
    counters_ = std::make_shared<Counters>();
    for (const auto& earlier : registry_.definitions()) {
      if (earlier->event().kind() != Event::Kind::kUprobe) continue;
      join_counter(static_cast<ProbeDefinition&>(*earlier), 0);
    }
  }
  join_counter(definition, location.counter_offset);
  if (*definition.counter_offset == location.counter_offset) return {};
  return request.line.error(request.line.word(kLocationWord),
                            "Another probe there has a different reference counter");
}

void Definer::join_counter(ProbeDefinition& definition, std::uint64_t offset_if_first) {
  std::weak_ptr<const std::uint64_t>& shared = (*counters_)[definition.file_location];
  definition.counter_offset = shared.lock();
  if (definition.counter_offset) return;
  definition.counter_offset = std::shared_ptr<const std::uint64_t>(
      new std::uint64_t(offset_if_first),
      [counters = counters_, key = definition.file_location](const std::uint64_t* offset) {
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
  std::erase_if(skipped_,
                [this](const auto& entry) { return registry_.group(entry.first) == nullptr; });
}

}  // namespace utracefs::fs
