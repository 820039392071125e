#include <algorithm>
#include <ranges>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/value_file.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

bool is_active_in(const Instance& instance, const Event& event) {
  const EventFile* file = instance.find_file(event);
  return file != nullptr && file->active();
}

/// Follow it with Tracer::apply.
template <typename Events>
void switch_events(Instance& instance, const Events& events, bool on) {
  const Tracer::Lock lock(instance.tracer());
  for (Event* event : events) {
    if (event->kind() == Event::Kind::kBuiltin) continue;
    EventFile* file = on ? &instance.file(*event) : instance.find_file(*event);
    if (file != nullptr) file->set_enabled(on);
  }
}

class EventEnableFile final : public SwitchFile {
 public:
  explicit EventEnableFile(EventFile& file) : file_(file) {}

  Result<std::string> read() override {
    const Tracer::Lock lock(file_.instance().tracer());
    return std::string(file_.enabled() ? "1" : "0") + (file_.held() ? "*\n" : "\n");
  }

 protected:
  void turn(bool on, Done done) override {
    switch_events(file_.instance(), std::array{&file_.event()}, on);
    file_.instance().tracer().apply(std::move(done));
  }

 private:
  EventFile& file_;
};

/// The `enable` of a group, or with no group, of all events.
class GroupEnableFile final : public SwitchFile {
 public:
  explicit GroupEnableFile(Instance& instance, std::string group = {})
      : instance_(instance), group_(std::move(group)) {}

  Result<std::string> read() override {
    bool any_on = false;
    bool any_off = false;
    for (const Event* event : events()) {
      if (event->kind() == Event::Kind::kBuiltin) continue;
      (is_active_in(instance_, *event) ? any_on : any_off) = true;
    }
    return any_on && any_off ? "X\n" : shown(any_on);
  }

 protected:
  void turn(bool on, Done done) override {
    switch_events(instance_, events(), on);
    instance_.tracer().apply(std::move(done));
  }

 private:
  const std::list<Event*>& events() const {
    const Registry& registry = instance_.tracer().registry();
    return group_.empty() ? registry.events() : registry.group(group_)->events;
  }

  Instance& instance_;
  std::string group_;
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
std::string event_lines(const Registry& registry, Predicate is_wanted) {
  std::string text;
  for (const Event* event : std::views::reverse(registry.events())) {
    if (is_wanted(*event)) text += event->group() + ':' + event->name() + '\n';
  }
  return text;
}

/// A write takes one word, as in Linux. A long one takes all that it can, to arm them together.
class SetEventHandle final : public TextHandle {
 public:
  SetEventHandle(TextFile& file, Instance& instance) : TextHandle(file), instance_(instance) {}

  void write(std::string_view bytes, pid_t /*writer*/, Written written) override {
    constexpr std::size_t kLongWrite = 1024;
    std::string_view rest = bytes;
    if (!take_word(rest)) {
      written(Error{});
      return;
    }
    while (bytes.size() >= kLongWrite && !rest.empty() && take_word(rest)) continue;
    instance_.tracer().apply(taking(bytes.size() - rest.size(), std::move(written)));
  }

 private:
  bool take_word(std::string_view& text) {
    auto [word, rest] = cut(trim_front(text), kSpaces);
    if (!word.empty()) {
      const bool on = !skip_prefix(word, "!");
      const std::vector<Event*> events = events_named_by(instance_.tracer().registry(), word);
      if (events.empty()) return false;
      switch_events(instance_, events, on);
    }
    text = rest.value_or("");
    return true;
  }

  Instance& instance_;
};

class SetEventFile final : public TextFile {
 public:
  explicit SetEventFile(Instance& instance) : instance_(instance) {}

  Result<std::string> read() override {
    return event_lines(instance_.tracer().registry(),
                       [this](const Event& event) { return is_active_in(instance_, event); });
  }

  void truncate(Done done) override {
    switch_events(instance_, instance_.tracer().registry().events(), false);
    instance_.tracer().apply(std::move(done));
  }

 protected:
  std::unique_ptr<Handle> make_handle() override {
    return std::make_unique<SetEventHandle>(*this, instance_);
  }

 private:
  Instance& instance_;
};

std::string available_events(Tracer& tracer) {
  return event_lines(tracer.registry(), [](const Event&) { return true; });
}

std::string event_format_text(EventFile& file) {
  return file.event().format().text(file.event().name(), file.event().id());
}

std::string event_id_text(EventFile& file) { return std::to_string(file.event().id()) + '\n'; }

}  // namespace

void add_event_files(Layout& layout) {
  layout.root.add<ReportFile<Tracer>>("available_events", available_events);
  layout.instance.add<SetEventFile>("set_event");
  layout.events.add<GroupEnableFile>("enable");
  layout.group.add<GroupEnableFile>("enable");
  layout.event.add("enable", [](EventFile& file) -> std::unique_ptr<Node> {
    if (file.event().kind() == Event::Kind::kBuiltin) return nullptr;
    return std::make_unique<EventEnableFile>(file);
  });
  layout.event.add<ReportFile<EventFile>>("format", event_format_text);
  layout.event.add<ReportFile<EventFile>>("id", event_id_text);
}

}  // namespace utracefs::fs
