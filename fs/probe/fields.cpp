#include "fs/probe/fields.h"

#include <fmt/core.h>

#include <algorithm>

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

using FetchSource = probes::FetchArg::Source;
using FetchTyping = probes::FetchArg::Typing;
using ValueKind = probes::ValueType::Kind;

const ArgumentType* argument_type_of(const probes::ValueType& type) {
  if (type.kind == ValueKind::kText) return find_argument_type("string");
  return find_argument_type(fmt::format("{}{}", type.letter(), type.size * 8));
}

}  // namespace

std::vector<probes::FetchArg> fetches_of(std::span<const Argument> written) {
  std::vector<probes::FetchArg> fetches;
  fetches.reserve(written.size());
  bool may_fault = false;
  for (const Argument& argument : written) {
    probes::FetchArg& fetch = fetches.emplace_back(argument.fetch);
    fetch.origin = static_cast<std::uint8_t>(fetches.size() - 1);
    may_fault = may_fault || (fetch.source == FetchSource::kExpression &&
                              fetch.store != probes::FetchArg::Store::kString &&
                              fetch.text.find_first_of("-.[") != std::string::npos);
  }
  if (may_fault) fetches.emplace_back().source = FetchSource::kFaults;
  return fetches;
}

std::vector<Argument> fields_of(std::span<const Argument> written,
                                std::vector<probes::FetchArg>& fetches) {
  std::erase_if(fetches, [&](const probes::FetchArg& fetch) {
    return !fetch.name.empty() && (!is_identifier(fetch.name) || is_reserved_field(fetch.name) ||
                                   std::ranges::count(written, fetch.name, &Argument::name) != 0);
  });
  std::vector<Argument> fields;
  fields.reserve(fetches.size());
  for (const probes::FetchArg& fetch : fetches) {
    if (fetch.source == FetchSource::kParameters) continue;
    if (fetch.source == FetchSource::kFaults) {
      fields.push_back({std::string(kFaultsField), {}, find_argument_type("x64"), 0, fetch});
      continue;
    }
    Argument& field = fields.emplace_back(written[fetch.origin]);
    field.fetch = fetch;
    if (!fetch.name.empty()) field.name = fetch.name;
    if (fetch.typing == FetchTyping::kOpen) field.type = find_argument_type("s64");
    if (fetch.typing != FetchTyping::kTaken) continue;
    field.type = argument_type_of(fetch.type);
    field.array_size = fetch.type.count;
  }
  return fields;
}

Result<void> keep_open_layout(std::vector<probes::FetchArg>& fetches) {
  const auto was_there = [](const probes::FetchArg& fetch) { return fetch.name.empty(); };
  std::ranges::stable_partition(fetches, was_there);
  for (probes::FetchArg& fetch : fetches) {
    if (!was_there(fetch) || fetch.typing != FetchTyping::kTaken) continue;
    if (!fetch.type.is_integer()) {
      return Error{EINVAL, fmt::format("{} is no integer, but the event got a filter or a trigger "
                                       "before that was known; give it a type, such as :string "
                                       "or :f64",
                                       fetch.text)};
    }
    probes::ValueType wide = fetch.type;
    wide.size = sizeof(std::uint64_t);
    fetch.take_type(std::move(wide));
  }
  return {};
}

}  // namespace utracefs::fs
