#include "fs/filter/filter_files.h"

#include <utility>

#include "fs/filter/event_filter.h"
#include "fs/tree/text_file.h"

namespace utracefs::fs {
namespace {

class EventFilterFile final : public TextFile {
 public:
  explicit EventFilterFile(EventFile& file) : file_(file) {}

  Result<std::string> read() override { return event_filter_text(file_); }

  void write(std::string_view written, Done done) override {
    const auto text = query_text(written);
    done(text ? set_event_filter(file_, *text) : text.error());
  }

 private:
  EventFile& file_;
};

class GroupFilterFile final : public TextFile {
 public:
  GroupFilterFile(Instance& instance, std::string group)
      : instance_(instance), group_(std::move(group)) {}

  Result<std::string> read() override { return group_filter_text(instance_, group_); }

  void write(std::string_view written, Done done) override {
    const auto text = query_text(written);
    done(text ? set_group_filter(instance_, group_, *text) : text.error());
  }

 private:
  Instance& instance_;
  std::string group_;
};

}  // namespace

void add_filter_files(Layout& layout) {
  layout.event.add("filter", [](EventFile& file) -> std::unique_ptr<Node> {
    if (file.event().kind() == Event::Kind::kBuiltin) return nullptr;
    return std::make_unique<EventFilterFile>(file);
  });
  layout.group.add<GroupFilterFile>("filter");
}

}  // namespace utracefs::fs
