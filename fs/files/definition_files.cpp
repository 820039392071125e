#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fs/files/catalog.h"

namespace utracefs::fs {
namespace {

using DefinitionSetting = Interpreter::Setting;

/// `kprobe_events`, `uprobe_events`, `dynamic_events` and `utracefs/static_events`.
class DefinitionFile : public CommandFile {
 public:
  explicit DefinitionFile(const DefinitionSetting& setting) : setting_(setting) {}

  bool writes_may_wait() const override { return true; }
  Job<Result<std::string>> read(Request& request) override {
    std::vector<std::shared_ptr<Definition>> listed;
    for (const auto& definition : setting_.registry.definitions()) {
      const Event::Kind kind = definition->event().kind();
      if (setting_.kind.value_or(kind) == kind && definition->is_open_to(setting_.owner)) {
        listed.push_back(definition);
      }
    }
    return lines_of(request, std::move(listed),
                    [](const auto& each) { return each->text() + '\n'; });
  }

  Job<Result<void>> truncate(Request& request) override {
    return setting_.arming.remove_all(request, setting_.kind, setting_.owner);
  }

  std::unique_ptr<CommandRunner> runner(pid_t writer) override {
    return std::make_unique<Interpreter>(setting_, writer);
  }

 private:
  DefinitionSetting setting_;
};

DefinitionSetting narrowed(DefinitionSetting setting, std::optional<Event::Kind> kind,
                           const Owner* owner = nullptr) {
  setting.kind = kind;
  setting.owner = owner;
  return setting;
}

/// Reads and writes as a DefinitionFile that has only this open file's events. They go with it, in
/// one batch.
class LocalEventsHandle final : public Handle {
 public:
  LocalEventsHandle(const DefinitionSetting& setting, DrainLock& lock, DrainAccess& drain)
      : setting_(narrowed(setting, std::nullopt, &owner_)), lock_(lock), drain_(drain) {}
  LocalEventsHandle(const LocalEventsHandle&) = delete;
  LocalEventsHandle& operator=(const LocalEventsHandle&) = delete;

  ~LocalEventsHandle() override {
    std::vector<Definition*> own = own_definitions();
    switch_off(own);
    std::erase_if(own, [this](Definition* definition) {
      definition->owner = nullptr;
      const Event& event = definition->event();
      if (!event.busy()) return false;
      setting_.log.add(
          fmt::format("{}/{} outlives its local_events, since another event's trigger uses it",
                      event.group(), event.name()));
      return true;
    });
    setting_.arming.remove_now(own);
  }

  Job<Result<std::string>> read(Request& request, ReadRange range) override {
    return handle_.read(request, range);
  }
  Job<Result<std::size_t>> write(Request& request, std::string_view bytes) override {
    return handle_.write(request, bytes);
  }
  bool needs_flush() const override { return true; }

  /// Nobody waits for the release that follows, so triggers get their last hits now.
  Job<Result<void>> flush(Request& request) override {
    UTRACEFS_JOB_TRY(co_await handle_.flush(request));
    if (has_triggers(own_definitions())) UTRACEFS_JOB_TRY(co_await drain_.catch_up(request));
    co_return Result<void>();
  }

 private:
  std::vector<Definition*> own_definitions() const {
    std::vector<Definition*> own;
    for (const auto& definition : setting_.registry.definitions()) {
      if (definition->owner == &owner_) own.push_back(definition.get());
    }
    return own;
  }

  static bool has_triggers(const std::vector<Definition*>& definitions) {
    return std::ranges::any_of(definitions, [](const Definition* definition) {
      return std::ranges::any_of(definition->event().files(),
                                 [](const auto& file) { return file->hook != nullptr; });
    });
  }

  void switch_off(const std::vector<Definition*>& own) {
    // The next request must find the events gone, so here the strand waits out a batch of hits.
    DrainLock::Guard guard = has_triggers(own) ? lock_.lock_first() : DrainLock::Guard();
    for (const Definition* definition : own) {
      for (const auto& file : definition->event().files()) {
        if (file->hook) file->drop_hook();
        file->set_enabled(false);
      }
    }
    guard = {};
    setting_.arming.apply_now();
  }

  Owner owner_;
  DefinitionSetting setting_;
  DrainLock& lock_;
  DrainAccess& drain_;
  DefinitionFile file_{setting_};
  CommandHandle handle_{file_};
};

class LocalEventsFile final : public File {
 public:
  LocalEventsFile(const DefinitionSetting& setting, DrainLock& lock, DrainAccess& drain)
      : setting_(setting), lock_(lock), drain_(drain) {}

  bool writes_may_wait() const override { return true; }
  Result<std::unique_ptr<Handle>> open(int /*flags*/) override {
    return handle<LocalEventsHandle>(setting_, lock_, drain_);
  }

 private:
  DefinitionSetting setting_;
  DrainLock& lock_;
  DrainAccess& drain_;
};

}  // namespace

void add_definition_files(Layout& layout, const DefinitionSetting& setting, DrainLock& lock,
                          DrainAccess& drain) {
  static constexpr Owner kStaticEvents = {.is_listed = false};
  layout.root.add<DefinitionFile>("kprobe_events", narrowed(setting, Event::Kind::kKprobe));
  layout.root.add<DefinitionFile>("uprobe_events", narrowed(setting, Event::Kind::kUprobe));
  layout.root.add<DefinitionFile>("dynamic_events", setting);
  layout.own.add<DefinitionFile>("static_events", narrowed(setting, std::nullopt, &kStaticEvents));
  layout.own.add<LocalEventsFile>("local_events", setting, std::ref(lock), std::ref(drain));
}

}  // namespace utracefs::fs
