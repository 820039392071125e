#include <algorithm>
#include <ranges>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/text/file_value.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

bool is_active_in(const Instance& instance, const Event& event) {
  const EventFile* file = instance.find_file(event);
  return file != nullptr && file->active();
}

/// Calls `visit` with each event that can be switched, in Linux's order.
template <typename Events, typename Visit>
void in_switching_order(const Events& events, Visit visit) {
  bool has_uprobes = false;
  for (Event* event : events) {
    if (event->kind() == Event::Kind::kUprobe) {
      has_uprobes = true;
    } else if (event->kind() != Event::Kind::kBuiltin) {
      visit(*event);
    }
  }
  if (!has_uprobes) return;
  // Linux takes the newest first, and with uprobes that decides the order of their records.
  for (Event* event : std::views::reverse(events)) {
    if (event->kind() == Event::Kind::kUprobe) visit(*event);
  }
}

void switch_event(Instance& instance, Event& event, bool on) {
  EventFile* file = on ? &instance.file(event) : instance.find_file(event);
  if (file != nullptr) file->set_enabled(on);
}

/// Follow it with Arming::apply.
template <typename Events>
void switch_events(Instance& instance, const Events& events, bool on) {
  in_switching_order(events, [&](Event& event) { switch_event(instance, event, on); });
}

Job<Result<void>> switch_in_parts(Request& request, Arming& arming, Instance& instance,
                                  Model::Events events, bool on) {
  Model::Events published;
  if (on) published.reserve(events.size());
  for (std::size_t index = 0; index < events.size(); ++index) {
    if (index % Arming::kEventsAtOnce == 0) {
      arming.publish(published);  // while that part is in the cache
      // A signal ends only the arming.
      if (request.is_due()) static_cast<void>(co_await request.give_way());
    }
    if (const auto event = std::move(events[index]); event->registered()) {
      switch_event(instance, *event, on);
    }
  }
  co_return co_await arming.apply(request, std::move(published));
}

Job<Result<void>> switch_and_apply(Request& request, Arming& arming, Instance& instance,
                                   const std::list<Event*>& events, bool on) {
  if (events.size() <= Arming::kEventsAtOnce) {
    switch_events(instance, events, on);
    return arming.apply(request);
  }
  Model::Events held;
  held.reserve(events.size());
  in_switching_order(events, [&](Event& event) { held.push_back(event.shared_from_this()); });
  return switch_in_parts(request, arming, instance, std::move(held), on);
}

class EventEnableFile final : public TextFile {
 public:
  EventEnableFile(EventFile& file, Arming& arming, DrainAccess& drain)
      : file_(file), arming_(arming), drain_(drain) {}

  bool writes_may_wait() const override { return true; }
  Job<Result<std::string>> read(Request& request) override {
    if (!file_.held()) return finished_read(show());
    return read_settled(request, drain_, [this] {
      file_.enabling().catch_up();
      return show();
    });
  }

  Job<Result<void>> write(Request& request, std::string_view text) override {
    const Result<bool> on = parse_switch(text);
    if (!on) return finished(on.error());
    file_.set_enabled(*on);
    return arming_.apply(request);
  }

 private:
  std::string show() const {
    return std::string(file_.enabled() ? "1" : "0") + (file_.held() ? "*\n" : "\n");
  }

  EventFile& file_;
  Arming& arming_;
  DrainAccess& drain_;
};

/// The `enable` of a group, or with no group, of all events.
class GroupEnableFile final : public TextFile {
 public:
  GroupEnableFile(Instance& instance, std::string group, Arming& arming)
      : instance_(instance), group_(std::move(group)), arming_(arming) {}

  bool writes_may_wait() const override { return true; }
  Job<Result<std::string>> read(Request& /*request*/) override {
    bool any_on = false;
    bool any_off = false;
    for (const Event* event : events()) {
      if (event->kind() == Event::Kind::kBuiltin) continue;
      (is_active_in(instance_, *event) ? any_on : any_off) = true;
    }
    return finished_read(any_on && any_off ? "X\n" : switch_text(any_on));
  }

  Job<Result<void>> write(Request& request, std::string_view text) override {
    const Result<bool> on = parse_switch(text);
    if (!on) return finished(on.error());
    return switch_and_apply(request, arming_, instance_, events(), *on);
  }

 private:
  const std::list<Event*>& events() const {
    const Registry& registry = instance_.registry();
    if (group_.empty()) return registry.events();
    static const std::list<Event*> none;
    const Registry::Group* const group = registry.group(group_);
    return group != nullptr ? group->events : none;
  }

  Instance& instance_;
  std::string group_;
  Arming& arming_;
};

/// The events that a word of `set_event` names.
std::vector<Event*> events_named_by(const Registry& registry, std::string_view word) {
  const auto is_any = [](std::string_view name) { return name.empty() || name == "*"; };
  const auto [first, second] = cut(word, ":");
  std::vector<Event*> events;
  if (second && is_any(first) && is_any(*second)) {
    events.assign(registry.events().begin(), registry.events().end());
  } else if (second && is_any(first)) {
    events = registry.named(*second);
  } else if (second && !is_any(*second)) {
    if (Event* event = registry.find(first, *second)) events.push_back(event);
  } else {
    if (!second) events = registry.named(first);
    if (const Registry::Group* group = registry.group(first)) {
      events.insert(events.end(), group->events.begin(), group->events.end());
    }
  }
  std::erase_if(events, [](const Event* event) { return event->kind() == Event::Kind::kBuiltin; });
  return events;
}

/// `GROUP:EVENT` lines, newest first.
template <typename Predicate>
Job<Result<std::string>> event_lines(Request& request, const Registry& registry,
                                     Predicate is_wanted) {
  Model::Events events;
  for (Event* event : std::views::reverse(registry.events())) {
    if (is_wanted(*event)) events.push_back(event->shared_from_this());
  }
  return lines_of(request, std::move(events),
                  [](const auto& event) { return event->group() + ':' + event->name() + '\n'; });
}

/// A write takes one word, as in Linux. A long one takes all that it can, to arm them together.
class SetEventHandle final : public TextHandle {
 public:
  SetEventHandle(TextFile& file, Instance& instance, Arming& arming)
      : TextHandle(file), instance_(instance), arming_(arming) {}

  Job<Result<std::size_t>> write(Request& request, std::string_view bytes) override {
    constexpr std::size_t kLongWrite = 1024;
    std::string_view rest = bytes;
    if (!take_word(rest)) {
      instance_.error_log().name_hidden_bytes(cut(trim_front(bytes), kSpaces).head);
      co_return Error{};
    }
    while (bytes.size() >= kLongWrite && !rest.empty() && take_word(rest)) continue;
    UTRACEFS_JOB_TRY(co_await arming_.apply(request));
    co_return bytes.size() - rest.size();
  }

 private:
  bool take_word(std::string_view& text) {
    auto [word, rest] = cut(trim_front(text), kSpaces);
    if (!word.empty()) {
      const bool on = !skip_prefix(word, "!");
      const std::vector<Event*> events = events_named_by(instance_.registry(), word);
      if (events.empty()) return false;
      switch_events(instance_, events, on);
    }
    text = rest.value_or("");
    return true;
  }

  Instance& instance_;
  Arming& arming_;
};

class SetEventFile final : public TextFile {
 public:
  SetEventFile(Instance& instance, Arming& arming) : instance_(instance), arming_(arming) {}

  Result<std::unique_ptr<Handle>> open(int /*flags*/) override {
    return handle<SetEventHandle>(*this, instance_, arming_);
  }

  bool writes_may_wait() const override { return true; }
  Job<Result<std::string>> read(Request& request) override {
    return event_lines(request, instance_.registry(),
                       [this](const Event& event) { return is_active_in(instance_, event); });
  }

  Job<Result<void>> truncate(Request& request) override {
    return switch_and_apply(request, arming_, instance_, instance_.registry().events(), false);
  }

 private:
  Instance& instance_;
  Arming& arming_;
};

}  // namespace

void add_event_files(Layout& layout, Registry& registry, Arming& arming, DrainAccess& drain) {
  layout.root.add_report("available_events", [&](Request& request) {
    return event_lines(request, registry, [](const Event&) { return true; });
  });
  layout.instance.add<SetEventFile>("set_event", std::ref(arming));
  layout.events.add<GroupEnableFile>("enable", std::string(), std::ref(arming));
  layout.group.add<GroupEnableFile>("enable", std::ref(arming));
  layout.event.add("enable", [&](EventFile& file) -> std::unique_ptr<Node> {
    if (file.event().kind() == Event::Kind::kBuiltin) return nullptr;
    return std::make_unique<EventEnableFile>(file, arming, drain);
  });
  layout.event.add_report("format", [](Request&, const EventFile& file) {
    return finished_read(file.event().format().text(file.event().name(), file.event().id()));
  });
  layout.event.add_report("id", [](Request&, const EventFile& file) {
    return finished_read(std::to_string(file.event().id()) + '\n');
  });
}

}  // namespace utracefs::fs
