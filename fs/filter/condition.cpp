#include "fs/filter/condition.h"

#include <utility>

#include "fs/filter/event_filter.h"

namespace utracefs::fs {

Result<Condition> Condition::compile(EventFile& file, std::optional<std::string_view> text) {
  Condition condition;
  if (!text) return condition;
  Result<Filter> filter = compile_filter(file, *text);
  if (!filter) return Error{filter.error().code, {}};
  condition.filter_ = *std::move(filter);
  condition.text_ = " if " + std::string(*text);
  return condition;
}

}  // namespace utracefs::fs
