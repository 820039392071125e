#include "fs/files/directories.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "fs/files/settled_file.h"

namespace utracefs::fs {
namespace {

using Entries = std::vector<Directory::Entry>;

template <typename... Subject, typename... Given>
std::unique_ptr<Node> find_row(const EntryTable<Subject...>& table, std::string_view name,
                               Given&... subject) {
  const auto row = std::ranges::find(table.rows(), name, &EntryTable<Subject...>::Row::name);
  return row == table.rows().end() ? nullptr : row->make(subject...);
}

template <typename... Subject, typename... Given>
Entries list_rows(const EntryTable<Subject...>& table, Given&... subject) {
  Entries entries;
  for (const auto& row : table.rows()) {
    if (const auto node = row.make(subject...)) {
      entries.push_back({row.name, dynamic_cast<Directory*>(node.get()) != nullptr});
    }
  }
  return entries;
}

template <typename... Subject>
bool has_row(const EntryTable<Subject...>& table, std::string_view name) {
  return std::ranges::count(table.rows(), name, &EntryTable<Subject...>::Row::name) != 0;
}

/// A directory that has just the entries of a table.
template <typename... Subject>
class TableDirectory : public Directory {
 public:
  explicit TableDirectory(const EntryTable<Subject...>& table, Subject... subject)
      : table_(table), subject_(subject...) {}

  std::unique_ptr<Node> find(std::string_view name) override {
    return std::apply([&](auto&... each) { return find_row(table_, name, each...); }, subject_);
  }
  Entries list() override {
    return std::apply([&](auto&... each) { return list_rows(table_, each...); }, subject_);
  }

 private:
  const EntryTable<Subject...>& table_;
  std::tuple<Subject...> subject_;
};

class EventDirectory final : public TableDirectory<EventFile&> {
 public:
  EventDirectory(const Layout& layout, EventFile& file)
      : TableDirectory(layout.event, file),
        event_(file.event().shared_from_this()),
        file_(file.shared_from_this()) {}

  bool alive() const override { return event_->registered(); }

 private:
  std::shared_ptr<Event> event_;
  std::shared_ptr<EventFile> file_;
};

class GroupDirectory final : public Directory {
 public:
  GroupDirectory(const Layout& layout, Instance& instance, std::string_view name)
      : layout_(layout), instance_(instance), name_(name) {}

  bool alive() const override { return registry().group(name_) != nullptr; }
  bool is_permanent(std::string_view name) const override { return is_file(name); }

  std::unique_ptr<Node> find(std::string_view name) override {
    if (is_file(name)) return find_row(layout_.group, name, instance_, name_);
    Event* event = registry().find(name_, name);
    if (event == nullptr) return nullptr;
    return std::make_unique<EventDirectory>(layout_, instance_.file(*event));
  }

  Entries list() override {
    Entries entries = has_files() ? list_rows(layout_.group, instance_, name_) : Entries();
    for (const Event* event : registry().group(name_)->events) {
      if (!is_file(event->name())) entries.push_back({event->name(), true});
    }
    return entries;
  }

 private:
  Registry& registry() const { return instance_.registry(); }
  bool has_files() const {
    return registry().group(name_)->events.back()->kind() != Event::Kind::kBuiltin;
  }
  bool is_file(std::string_view name) const { return has_row(layout_.group, name) && has_files(); }

  const Layout& layout_;
  Instance& instance_;
  std::string name_;
};

class EventsDirectory final : public TableDirectory<Instance&> {
 public:
  EventsDirectory(const Layout& layout, Instance& instance)
      : TableDirectory(layout.events, instance), layout_(layout), instance_(instance) {}

  bool is_permanent(std::string_view name) const override { return has_row(layout_.events, name); }

  std::unique_ptr<Node> find(std::string_view name) override {
    if (is_permanent(name)) return TableDirectory::find(name);
    if (instance_.registry().group(name) == nullptr) return nullptr;
    return std::make_unique<GroupDirectory>(layout_, instance_, name);
  }

  Entries list() override {
    Entries entries = TableDirectory::list();
    for (const auto& [name, group] : instance_.registry().groups()) {
      if (!is_permanent(name)) entries.push_back({name, true});
    }
    return entries;
  }

 private:
  const Layout& layout_;
  Instance& instance_;
};

class CpuDirectory final : public TableDirectory<Instance&, const std::uint32_t&> {
 public:
  CpuDirectory(const Layout& layout, Instance& instance, std::uint32_t cpu)
      : TableDirectory(layout.cpu, instance, cpu_), cpu_(cpu) {}

 private:
  std::uint32_t cpu_;
};

class PerCpuDirectory final : public Directory {
 public:
  PerCpuDirectory(const Layout& layout, Instance& instance)
      : layout_(layout), instance_(instance) {}

  std::unique_ptr<Node> find(std::string_view name) override {
    for (std::uint32_t cpu = 0; cpu < instance_.cpus.size(); ++cpu) {
      if (name != name_of(cpu)) continue;
      return std::make_unique<CpuDirectory>(layout_, instance_, cpu);
    }
    return nullptr;
  }

  Entries list() override {
    Entries entries;
    while (entries.size() < instance_.cpus.size())
      entries.push_back({name_of(entries.size()), true});
    return entries;
  }

 private:
  static std::string name_of(std::size_t cpu) { return "cpu" + std::to_string(cpu); }

  const Layout& layout_;
  Instance& instance_;
};

class InstanceDirectory final : public TableDirectory<Instance&> {
 public:
  InstanceDirectory(const Layout& layout, Instance& instance)
      : TableDirectory(layout.instance, instance),
        layout_(layout),
        instance_(instance.shared_from_this()) {}

  bool alive() const override { return !instance_->is_removed(); }

  std::unique_ptr<Node> find(std::string_view name) override {
    Instance& instance = *instance_;
    if (name == "events") return std::make_unique<EventsDirectory>(layout_, instance);
    if (name == "per_cpu") return std::make_unique<PerCpuDirectory>(layout_, instance);
    if (name == "options") {
      return std::make_unique<TableDirectory<Instance&>>(layout_.options, instance);
    }
    return TableDirectory::find(name);
  }

  Entries list() override {
    Entries entries = TableDirectory::list();
    entries.insert(entries.end(), {{"events", true}, {"per_cpu", true}, {"options", true}});
    return entries;
  }

 private:
  const Layout& layout_;
  std::shared_ptr<Instance> instance_;
};

class InstancesDirectory final : public Directory {
 public:
  InstancesDirectory(const Layout& layout, Model& model, Arming& arming, DrainAccess& drain)
      : layout_(layout), model_(model), arming_(arming), drain_(drain) {}

  bool is_editable() const override { return true; }

  std::unique_ptr<Node> find(std::string_view name) override {
    Instance* instance = instance_called(name);
    return instance == nullptr ? nullptr : std::make_unique<InstanceDirectory>(layout_, *instance);
  }

  Entries list() override {
    Entries entries;
    for (const auto& [name, instance] : model_.instances()) {
      if (!name.empty()) entries.push_back({name, true});
    }
    return entries;
  }

  Job<Result<void>> make_directory(Request& request, std::string_view name) override {
    return change_settled(request, drain_, [this, name] { return model_.add_instance(name); });
  }

  Job<Result<void>> remove_directory(Request& request, std::string_view name) override {
    Result<DrainLock::Guard> guard = co_await drain_.settle(request);
    if (!guard) co_return guard.error();
    Instance* instance = instance_called(name);
    if (instance == nullptr) co_return Error{ENOENT, {}};
    UTRACEFS_JOB_TRY(model_.remove_instance(*instance));
    guard->unlock();
    co_return co_await arming_.apply(request);
  }

 private:
  Instance* instance_called(std::string_view name) const {
    const auto entry = model_.instances().find(name);
    return entry == model_.instances().end() ? nullptr : entry->second.get();
  }

  const Layout& layout_;
  Model& model_;
  Arming& arming_;
  DrainAccess& drain_;
};

class RootDirectory final : public Directory {
 public:
  RootDirectory(const Layout& layout, Model& model, Arming& arming, DrainAccess& drain)
      : layout_(layout), model_(model), arming_(arming), drain_(drain), top_(layout, model.top()) {}

  std::unique_ptr<Node> find(std::string_view name) override {
    if (name == "instances")
      return std::make_unique<InstancesDirectory>(layout_, model_, arming_, drain_);
    if (name == "utracefs") return std::make_unique<TableDirectory<>>(layout_.own);
    return has_row(layout_.root, name) ? find_row(layout_.root, name) : top_.find(name);
  }

  Entries list() override {
    Entries entries = list_rows(layout_.root);
    entries.insert(entries.end(), {{"instances", true}, {"utracefs", true}});
    std::ranges::move(top_.list(), std::back_inserter(entries));
    return entries;
  }

 private:
  const Layout& layout_;
  Model& model_;
  Arming& arming_;
  DrainAccess& drain_;
  InstanceDirectory top_;
};

}  // namespace

std::unique_ptr<Directory> make_root_directory(const Layout& layout, Model& model, Arming& arming,
                                               DrainAccess& drain) {
  return std::make_unique<RootDirectory>(layout, model, arming, drain);
}

}  // namespace utracefs::fs
