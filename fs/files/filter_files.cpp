#include <list>
#include <utility>

#include "fs/control/drain_access.h"
#include "fs/files/catalog.h"
#include "fs/filter/event_filter.h"
#include "fs/tree/text_file.h"

namespace utracefs::fs {
namespace {

class FilterFile : public TextFile {
 public:
  Job<Result<std::string>> read(Request& /*request*/) final { return finished_read(show()); }

  Job<Result<void>> write(Request& request, std::string_view written) final {
    Result<DrainLock::Guard> guard = co_await drain_.settle(request);
    if (!guard) co_return guard.error();
    const auto text = query_text(written);
    const Result<void> result = text ? set(*text) : text.error();
    if (!result) explain_refused_query(instance_, written);
    guard->unlock();
    // A refused filter has taken the old one away too.
    for (const Event* event : events()) drain_.tell_targets(*event);
    co_return result;
  }

 protected:
  FilterFile(Instance& instance, DrainAccess& drain) : instance_(instance), drain_(drain) {}

  Instance& instance() const { return instance_; }

 private:
  virtual std::string show() = 0;
  virtual Result<void> set(std::string_view text) = 0;
  virtual std::list<Event*> events() const = 0;

  Instance& instance_;
  DrainAccess& drain_;
};

class EventFilterFile final : public FilterFile {
 public:
  EventFilterFile(EventFile& file, DrainAccess& drain)
      : FilterFile(file.instance(), drain), file_(file) {}

 private:
  std::string show() override { return event_filter_text(file_); }
  Result<void> set(std::string_view text) override { return set_event_filter(file_, text); }
  std::list<Event*> events() const override { return {&file_.event()}; }

  EventFile& file_;
};

class GroupFilterFile final : public FilterFile {
 public:
  GroupFilterFile(Instance& instance, std::string group, DrainAccess& drain)
      : FilterFile(instance, drain), group_(std::move(group)) {}

 private:
  std::string show() override { return group_filter_text(instance(), group_); }
  Result<void> set(std::string_view text) override {
    return set_group_filter(instance(), group_, text);
  }
  std::list<Event*> events() const override {
    const Registry::Group* members = instance().registry().group(group_);
    return members != nullptr ? members->events : std::list<Event*>();
  }

  std::string group_;
};

}  // namespace

void add_filter_files(Layout& layout, DrainAccess& drain) {
  layout.event.add("filter", [&drain](EventFile& file) -> std::unique_ptr<Node> {
    if (file.event().kind() == Event::Kind::kBuiltin) return nullptr;
    return std::make_unique<EventFilterFile>(file, drain);
  });
  layout.group.add<GroupFilterFile>("filter", std::ref(drain));
}

}  // namespace utracefs::fs
