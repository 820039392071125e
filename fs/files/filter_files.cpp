#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/filter/event_filter.h"

namespace utracefs::fs {
namespace {

class FilterFile : public SettledFile {
 protected:
  FilterFile(Instance& instance, DrainAccess& drain)
      : SettledFile(drain, Reading::kAtOnce), instance_(instance) {}

  Instance& instance() const { return instance_; }

 private:
  virtual Result<void> set(std::string_view text) = 0;

  Result<void> change(std::string_view written) final {
    const auto text = query_text(written);
    Result<void> result = text ? set(*text) : text.error();
    if (!result) explain_refused_query(instance_, written);
    return result;
  }

  Instance& instance_;
};

class EventFilterFile final : public FilterFile {
 public:
  EventFilterFile(EventFile& file, DrainAccess& drain)
      : FilterFile(file.instance(), drain), file_(file) {}

 private:
  std::string show() override { return event_filter_text(file_); }
  Result<void> set(std::string_view text) override { return set_event_filter(file_, text); }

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
