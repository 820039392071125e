#include "fs/define/definer.h"

#include <algorithm>

#include "fs/probe/fields.h"
#include "probes/base/text.h"
#include "probes/kernel/kernel_engine.h"

namespace utracefs::fs {
namespace {

constexpr std::size_t kLocationWord = 1;

probes::SymbolLocation::Kind engine_kind(WrittenLocation::Kind kind) {
  using enum probes::SymbolLocation::Kind;
  if (kind == WrittenLocation::Kind::kFunction) return kFunction;
  if (kind == WrittenLocation::Kind::kLine) return kLine;
  return kind == WrittenLocation::Kind::kMarker ? kMarker : kSymbol;
}

std::shared_ptr<ProbeEvent> make_event(const Registry& registry, const ProbeCommand& command,
                                       const std::vector<Argument>& fields) {
  const Event* const last = registry.events().empty() ? nullptr : registry.events().back();
  const auto* const like = dynamic_cast<const ProbeEvent*>(last);
  return like != nullptr && like->has_format_for(command, fields)
             ? std::make_shared<ProbeEvent>(command, fields, *like)
             : std::make_shared<ProbeEvent>(command, fields);
}

}  // namespace

probes::ProbeSpec ProbeRequest::spec() const {
  if (studied != nullptr) return *studied;
  return {location(), command.on_return, command.max_active, fetches_of(command.arguments)};
}

probes::Location ProbeRequest::location() const {
  const WrittenLocation& location = command.location;
  if (location.kind == WrittenLocation::Kind::kFile) {
    return probes::FileLocation{file, location.offset, location.counter_offset};
  }
  if (location.kind == WrittenLocation::Kind::kAddress)
    return probes::AddressLocation{location.offset};
  return probes::SymbolLocation{location.module,
                                location.name,
                                location.offset,
                                engine_kind(location.kind),
                                location.line,
                                location.scope,
                                location.has_path() ? std::optional(file) : std::nullopt};
}

Error ProbeRequest::refusal(const Error& error) const {
  const auto at_location = [&](std::string_view message, int code) {
    Error worded = line.error(line.word(kLocationWord), message, code);
    worded.cause = error.cause;
    return worded;
  };
  const bool is_fprobe = command.kind == Event::Kind::kFprobe;
  if (error.column != 0) {
    return line.error(line.word(kLocationWord + error.column), printable(error.message), EINVAL);
  }
  const std::string detail = command.location.is_in_source() ? ": " + printable(error.message) : "";
  switch (error.cause) {
    case Cause::kNoTargets:
      return at_location(
          "No process is traced yet. Start one with 'utracefs run' or 'utracefs attach', or name "
          "the file, as in libc:malloc, to have the probe wait for it",
          EINVAL);
    case Cause::kUnknownSymbol:
      return at_location(
          std::string(is_fprobe ? "Failed to register probe event" : kBadLocationMessage) + detail,
          EINVAL);
    case Cause::kUnknownDataSymbol:
      return at_location(kBadLocationMessage, ENOENT);
    case Cause::kAmbiguousSymbol: {
      // A demangled name is ambiguous by its overloads, which the engine's message lists.
      const bool is_quoted = line.word(kLocationWord).find('"') != std::string_view::npos;
      return at_location(
          "The symbol is not unique" + (is_quoted ? ": " + printable(error.message) : detail),
          EINVAL);
    }
    case Cause::kNotInstructionBoundary:
      return at_location("Probe point is not an instruction boundary", EILSEQ);
    case Cause::kNotFunctionEntry:
      return at_location("Retprobe address must be an function entry", EINVAL);
    default:
      return at_location(printable(error.message), error.code);
  }
}

bool Definer::is_in_kernel(const probes::Location& location) {
  return kernel_ != nullptr && kernel_->is_in_kernel(location);
}

Result<void> Definer::define(const ProbeRequest& request, Model::Events& to_arm) {
  const ProbeCommand& command = request.command;
  auto definition = std::make_shared<ProbeDefinition>(command);
  definition->owner = request.owner;
  Event* event = registry_.find(command.group, command.event);

  probes::ProbeSpec spec = request.spec();
  spec.cookie = definition.get();
  const std::vector<Argument> fields = fields_of(command.arguments, spec.args);
  const bool has_types = !probes::has_open_types(spec.args);
  if (!has_types) {
    spec.on_typed = [defined = definition.get(), written = command.arguments](auto& fetches) {
      return defined->probe_event().take_types(written, fetches);
    };
  }

  Result<void> checked = share_counter(request, *definition);
  if (checked && event != nullptr) checked = check_sibling(request, *event, *definition, fields);
  if (!checked) {
    UTRACEFS_TRY(check_location(request));
    return checked;
  }
  const Result<probes::ProbeId> probe = engine_.register_probe(std::move(spec));
  if (!probe) return first_refusal(request, probe.error());
  definition->probe = *probe;

  if (event != nullptr) {
    definition->owner = event->definitions().front()->owner;
    static_cast<ProbeEvent*>(event)->has_types |= has_types;
    static_cast<ProbeEvent*>(event)->identities->insert(definition->identity());
    registry_.append(*event, std::move(definition));
    if (event->active() && (to_arm.empty() || to_arm.back().get() != event)) {
      to_arm.push_back(event->shared_from_this());
    }
    return {};
  }
  if (!skipped_.empty() && registry_.group(command.group) == nullptr) skipped_.erase(command.group);
  auto created = make_event(registry_, command, fields);
  created->has_types = has_types;
  Result<void> added = registry_.add(std::move(created), std::move(definition));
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
  probes::ProbeSpec spec = {request.location(), request.command.on_return, 0, {}};
  if (request.studied != nullptr) spec.study = request.studied->study;
  const Result<probes::ProbeId> probe = engine_.register_probe(std::move(spec));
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
                                    const ProbeDefinition& definition,
                                    const std::vector<Argument>& fields) {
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
  if (const auto index = existing.first_mismatch(fields)) {
    return clash(kLocationWord + 1 + std::min(*index, request.command.arguments.size()),
                 "Argument type or name is different from existing probe");
  }
  if (!existing.identities) {
    existing.identities = std::make_unique<std::unordered_set<std::string_view>>();
    existing.identities->insert(
        static_cast<ProbeDefinition*>(event.definitions().front())->identity());
  }
  if (existing.identities->contains(definition.identity())) {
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
