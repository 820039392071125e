#include <fmt/core.h>

#include <utility>

#include "fs/define/interpreter.h"
#include "fs/files/catalog.h"
#include "fs/files/value_file.h"
#include "fs/tree/command_file.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

using DefinitionSetting = Interpreter::Setting;

class DefinitionHandle : public CommandHandle {
 public:
  DefinitionHandle(TextFile& file, DefinitionSetting setting)
      : CommandHandle(file), setting_(std::move(setting)) {}

 protected:
  CommandRunner runner(pid_t writer) override {
    return [interpreter = std::make_shared<Interpreter>(setting_, writer)](
               std::string_view command, Done done) { interpreter->run(command, std::move(done)); };
  }

 private:
  DefinitionSetting setting_;
};

/// `kprobe_events`, `uprobe_events`, `dynamic_events` and `utracefs/static_events`.
class DefinitionFile : public TextFile {
 public:
  explicit DefinitionFile(DefinitionSetting setting) : setting_(std::move(setting)) {}

  Result<std::string> read() override {
    std::string text;
    for (const auto& definition : tracer().registry().definitions()) {
      const Event::Kind kind = definition->event().kind();
      if (setting_.kind.value_or(kind) == kind && definition->is_open_to(setting_.owner)) {
        text.append(definition->text()).append("\n");
      }
    }
    return text;
  }

  void truncate(Done done) override {
    tracer().remove_all(setting_.kind, std::move(done), setting_.owner);
  }

 protected:
  std::unique_ptr<Handle> make_handle() override {
    return std::make_unique<DefinitionHandle>(*this, setting_);
  }

 private:
  Tracer& tracer() const { return setting_.definer.tracer(); }

  DefinitionSetting setting_;
};

/// The events of one open `local_events`. They go with it, in one batch.
class LocalEvents {
 public:
  explicit LocalEvents(Definer& definer) : definer_(definer) {}
  LocalEvents(const LocalEvents&) = delete;
  LocalEvents& operator=(const LocalEvents&) = delete;

  ~LocalEvents() {
    Tracer& tracer = definer_.tracer();
    std::vector<Definition*> own;
    for (const auto& definition : tracer.registry().definitions()) {
      if (definition->owner == &owner_) own.push_back(definition.get());
    }
    if (own.empty()) return;
    switch_off(own);
    std::erase_if(own, [&tracer](Definition* definition) {
      definition->owner = nullptr;
      const Event& event = definition->event();
      if (!event.busy()) return false;
      tracer.top().error_log().add(
          fmt::format("{}/{} outlives its local_events, since another event's trigger uses it",
                      event.group(), event.name()));
      return true;
    });
    tracer.remove(own, [](const Result<void>&) {});
    tracer.apply([](const Result<void>&) {});
  }

  DefinitionSetting setting() { return {definer_, std::nullopt, {}, &owner_}; }

 private:
  void switch_off(const std::vector<Definition*>& own) {
    const Tracer::Lock lock(definer_.tracer());
    for (const Definition* definition : own) {
      for (const auto& file : definition->event().files()) {
        file->hook.reset();
        file->set_enabled(false);
      }
    }
  }

  Definer& definer_;
  Owner owner_;
};

/// Reads and writes as a DefinitionFile that has only this open file's events.
class LocalEventsHandle final : public Handle {
 public:
  explicit LocalEventsHandle(Definer& definer)
      : events_(definer), file_(events_.setting()), handle_(file_, events_.setting()) {}

  void read(std::unique_ptr<ReadRequest> request) override { handle_.read(std::move(request)); }
  void write(std::string_view bytes, pid_t writer, Written written) override {
    handle_.write(bytes, writer, std::move(written));
  }
  bool needs_flush() const override { return true; }
  void flush(Done done) override { handle_.flush(std::move(done)); }

 private:
  LocalEvents events_;
  DefinitionFile file_;
  DefinitionHandle handle_;
};

class LocalEventsFile final : public File {
 public:
  explicit LocalEventsFile(Definer& definer) : definer_(definer) {}

  void open(int /*flags*/, Opened opened) override {
    opened(std::unique_ptr<Handle>(std::make_unique<LocalEventsHandle>(definer_)));
  }

 private:
  Definer& definer_;
};

/// `utracefs/list`.
std::string site_list(Definer& definer) {
  std::string text;
  const auto add_line = [&text](const probes::SiteStatus& site, const std::string& event) {
    text += fmt::format("{:016x} {} {} {} {} {}{}{}\n", site.address.value, printable(site.symbol),
                        site.kind, site.state, site.pid, event, site.reason.empty() ? "" : " ",
                        printable(site.reason));
  };
  for (const probes::SiteStatus& site : definer.tracer().engine().sites()) {
    const Event& event = static_cast<const ProbeDefinition*>(site.cookie)->event();
    add_line(site, event.group() + '/' + event.name());
  }
  for (const auto& [group, functions] : definer.skipped()) {
    for (const auto& [function, reason] : functions) {
      add_line({{}, nullptr, 0, {}, function, "-", "refused", reason}, group + '/');
    }
  }
  return text;
}

std::vector<const ProbeDefinition*> listed_probes(Tracer& tracer, Event::Kind kind) {
  std::vector<const ProbeDefinition*> probes;
  for (const auto& definition : tracer.registry().definitions()) {
    if (definition->event().kind() == kind && definition->is_listed()) {
      probes.push_back(static_cast<const ProbeDefinition*>(definition.get()));
    }
  }
  return probes;
}

std::string kprobe_profile(Tracer& tracer) {
  const std::vector<const ProbeDefinition*> probes = listed_probes(tracer, Event::Kind::kKprobe);
  std::vector<std::uint64_t> hits;
  {
    const Tracer::Lock lock(tracer);
    for (const ProbeDefinition* probe : probes) hits.push_back(probe->hits);
  }
  std::string text;
  for (std::size_t index = 0; index < probes.size(); ++index) {
    const auto& id = probes[index]->probe;
    text += fmt::format("  {:<44} {:15} {:15}\n", probes[index]->event().name(), hits[index],
                        id ? tracer.engine().misses(*id) : 0);
  }
  return text;
}

std::string uprobe_profile(Tracer& tracer) {
  const Tracer::Lock lock(tracer);
  std::string text;
  for (const ProbeDefinition* probe : listed_probes(tracer, Event::Kind::kUprobe)) {
    text += fmt::format("  {} {:<44} {:15}\n", path_in(probe->place()), probe->event().name(),
                        probe->hits);
  }
  return text;
}

}  // namespace

void add_definition_files(Layout& layout, Tracer& tracer) {
  static constexpr Owner kStaticEvents = {.is_listed = false};
  const auto definer = std::make_shared<Definer>(tracer);
  const auto file_for = [definer](const DefinitionSetting& setting) {
    return [definer, setting](Tracer&) { return std::make_unique<DefinitionFile>(setting); };
  };
  layout.root.add("kprobe_events", file_for({*definer, Event::Kind::kKprobe}));
  layout.root.add("uprobe_events", file_for({*definer, Event::Kind::kUprobe}));
  layout.root.add("dynamic_events", file_for({*definer, std::nullopt, layout.define_synthetic}));
  layout.root.add<ReportFile<Tracer>>("kprobe_profile", kprobe_profile);
  layout.root.add<ReportFile<Tracer>>("uprobe_profile", uprobe_profile);

  layout.own.add("static_events", file_for({*definer, std::nullopt, {}, &kStaticEvents}));
  layout.own.add("local_events",
                 [definer](Tracer&) { return std::make_unique<LocalEventsFile>(*definer); });
  layout.own.add("list", [definer](Tracer&) {
    return std::make_unique<ReportFile<Definer>>(*definer, site_list);
  });
}

}  // namespace utracefs::fs
