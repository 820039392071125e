#include "fs/model/event.h"

#include <algorithm>

#include "fs/model/event_file.h"

namespace utracefs::fs {

Event::Event(Kind kind, std::string group, std::string name, EventFormat format)
    : kind_(kind),
      group_(std::move(group)),
      name_(std::move(name)),
      format_(std::make_shared<EventFormat>(std::move(format))) {}

Event::Event(Kind kind, std::string group, std::string name, const Event& like)
    : kind_(kind), group_(std::move(group)), name_(std::move(name)), format_(like.format_) {}

Event::~Event() = default;

bool Event::active() const {
  for (const auto& file : files_) {
    if (file->active()) return true;
  }
  return false;
}

bool Event::busy() const {
  return std::ranges::any_of(files_,
                             [](const auto& file) { return file->active() || file->pinned(); });
}

}  // namespace utracefs::fs
