#include "probes/kernel/kprobes.h"

#include <fmt/format.h>

#include <algorithm>

namespace utracefs::probes::kernel {
namespace {

/// The kernel has 16 bits for the types of everyone's events.
constexpr std::size_t kMostKprobes = 32768;

std::string place_of(const Location& location) {
  if (const auto* address = std::get_if<AddressLocation>(&location)) {
    return fmt::format("{:#x}", address->address);
  }
  const auto& named = std::get<SymbolLocation>(location);
  const bool has_module = !named.module.empty() && named.module != kKernelModule;
  return fmt::format("{}{}+{:#x}", has_module ? named.module + ':' : "", named.symbol,
                     named.offset);
}

ValueType type_of(const Format& format, const Format::Field& field) {
  const bool is_hex = format.print_format.find(' ' + field.name + "=0x") != std::string::npos;
  using enum ValueType::Kind;
  return {is_hex            ? kPointer
          : field.is_signed ? kSigned
                            : kUnsigned,
          static_cast<std::uint8_t>(field.size)};
}

}  // namespace

Result<Kprobes::Text> Kprobes::text_of(const ProbeSpec& spec) {
  const auto* named = std::get_if<SymbolLocation>(&spec.location);
  if (named != nullptr && !named->scope.empty()) {
    return Error{EINVAL,
                 "In the kernel a probe takes a symbol, and no source file, line or marker"};
  }
  const std::string place = place_of(spec.location);
  // The kernel would read a path as a uprobe's, and a space as the start of an argument.
  if (place.find_first_of("/#% \t\n") != std::string::npos) {
    return Error{EINVAL, "The kernel has no such symbol", Cause::kUnknownSymbol};
  }
  const Result<std::string> arguments = arguments_text(spec.args);
  UTRACEFS_TRY(arguments);
  const std::string limit = spec.max_active != 0 ? std::to_string(spec.max_active) : "";
  return Text{spec.on_return ? 'r' + limit : "p", place + *arguments};
}

std::shared_ptr<Event> Kprobes::make_event(const Text& text) {
  std::shared_ptr<Event> event = backend_.make_event(Event::Kind::kKprobe);
  event->returns = text.verb == "p" ? Event::Return::kNone : Event::Return::kByKernel;
  event->commands = {fmt::format("{}:{} {}", text.verb, event->name.path(), text.rest)};
  return event;
}

void Kprobes::consult(ProbeSpec spec, std::function<void(Result<ProbeSpec>)> done) {
  const Result<Text> text = text_of(spec);
  if (!text) return done(text.error());
  const std::shared_ptr<Event> event = make_event(*text);
  backend_.define(event, [this, event, text = *text, spec = std::move(spec),
                          done = std::move(done)](const Result<void>& defined) {
    if (!defined) {
      Error error = defined.error();
      const auto index = static_cast<std::size_t>(error.column) - 1;
      error.column = index < spec.args.size() ? spec.args[index].origin + 1 : 0;
      return done(error);
    }
    if (!has_open_types(spec.args)) {
      spares_.emplace(text, event);
      return done(spec);
    }
    const Result<ProbeSpec> typed = take_types(spec, *event);
    backend_.retire(*event);
    done(typed);
  });
}

Result<ProbeSpec> Kprobes::take_types(ProbeSpec spec, const Event& event) {
  const Result<const Format*> loaded = backend_.formats().load(event.name);
  UTRACEFS_TRY(loaded);
  const Format& format = **loaded;
  const std::vector<FetchArg> given = std::exchange(spec.args, {});
  for (std::size_t index = 0; index < given.size(); ++index) {
    if (given[index].source != FetchArg::Source::kParameters) {
      FetchArg& arg = spec.args.emplace_back(given[index]);
      const Format::Field* const field = format.find(argument_name(index));
      if (field != nullptr && arg.typing == FetchArg::Typing::kOpen) {
        arg.take_type(type_of(format, *field));
      }
      continue;
    }
    for (const Format::Field& field : format.fields) {
      if (field.name.starts_with("__probe_") || is_argument_name(field.name)) continue;
      FetchArg& arg = spec.args.emplace_back(given[index]);
      arg.source = FetchArg::Source::kExpression;
      arg.name = arg.text = field.name;
      arg.take_type(type_of(format, field));
    }
  }
  return spec;
}

Result<void> Kprobes::add(ProbeId id, const ProbeSpec& spec) {
  if (kprobes_ >= kMostKprobes) {
    return Error{ENOSPC, fmt::format("There are too many kprobes: the limit is {}", kMostKprobes)};
  }
  if (has_open_types(spec.args)) return Error{EINVAL, "Give each argument a type, such as :u64"};
  const Result<Text> text = text_of(spec);
  UTRACEFS_TRY(text);
  Probe& probe = probes_[id];
  const auto spare = spares_.extract(*text);
  probe.event = spare ? spare.mapped() : make_event(*text);
  probe.place = place_of(spec.location);
  probe.cookie = spec.cookie;
  probe.shape = DataShape::of(spec.args);
  ++kprobes_;
  return {};
}

void Kprobes::add_static(ProbeId id, EventName name, RecordListener& listener) {
  Probe& probe = probes_[id];
  probe.static_name = std::move(name);
  probe.listener = &listener;
}

void Kprobes::enable(std::span<const ProbeId> ids, const std::shared_ptr<Enabling>& enabling) {
  std::vector<ProbeId> own;
  Keeper::Events events;
  for (const ProbeId id : ids) {
    if (!has(id)) continue;
    Probe& probe = probes_.at(id);
    if (!probe.event) {
      const auto event = backend_.static_event(probe.static_name);
      if (!event) {
        enabling->failures.emplace(id, event.error());
        continue;
      }
      probe.event = *event;
    }
    if (!probe.outlet) {
      probe.outlet.reset(new Outlet{probe.cookie, probe.listener, probe.shape});
      backend_.connect(probe.event, probe.outlet);
      backend_.use(*probe.event);
    }
    if (probe.listener == nullptr && !std::exchange(probe.was_enabled, true)) ++may_have_missed_;
    own.push_back(id);
    events.push_back(probe.event);
  }
  ++enabling->parts_left;
  backend_.enable(std::move(events), [enabling, own](const Keeper::Results& results) {
    for (std::size_t index = 0; index < own.size(); ++index) {
      if (!results[index]) enabling->failures.emplace(own[index], results[index].error());
    }
    enabling->end_part();
  });
}

void Kprobes::disable(ProbeId id) {
  const auto found = probes_.find(id);
  if (found == probes_.end() || !found->second.outlet) return;
  std::exchange(found->second.outlet, nullptr)->until = now();
  backend_.release(*found->second.event);
}

void Kprobes::remove(ProbeId id) {
  disable(id);
  const auto removed = probes_.extract(id);
  if (!removed || removed.mapped().listener != nullptr) return;
  backend_.retire(*removed.mapped().event);
  --kprobes_;
  if (removed.mapped().was_enabled) --may_have_missed_;
}

void Kprobes::drop_spares() {
  for (const auto& [text, event] : std::exchange(spares_, {})) backend_.retire(*event);
}

void Kprobes::count_misses(Engine::Done done) {
  if (may_have_missed_ == 0) return done();
  const auto counts = std::make_shared<std::unordered_map<std::string, std::uint64_t>>();
  backend_.offload([counts](const Tracefs& tracefs) { *counts = tracefs.misses(); },
                   [this, counts, done = std::move(done)] {
                     if (counts->empty()) return done();
                     for (auto& [id, probe] : probes_) {
                       if (!probe.was_enabled) continue;
                       const auto count = counts->find(probe.event->name.name);
                       if (count == counts->end() || count->second < probe.misses) continue;
                       all_misses_ += count->second - std::exchange(probe.misses, count->second);
                     }
                     done();
                   });
}

std::uint64_t Kprobes::misses(ProbeId id) const { return has(id) ? probes_.at(id).misses : 0; }

void Kprobes::describe(std::vector<SiteStatus>& lines) {
  for (const auto& [id, probe] : probes_) {
    if (probe.listener != nullptr) continue;
    const bool has_module = probe.place.find(':') != std::string::npos;
    lines.push_back({id,
                     probe.cookie,
                     0,
                     {},
                     has_module ? probe.place : fmt::format("{}:{}", kKernelModule, probe.place),
                     probe.event->returns == Event::Return::kNone ? "kprobe" : "kretprobe",
                     probe.outlet ? "armed" : "disabled",
                     {}});
  }
}

void Kprobes::add_stats(Stats& stats) const {
  stats.probes += kprobes_;
  stats.missed_events += all_misses_;
}

}  // namespace utracefs::probes::kernel
