#include "probes/kernel/probe_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "probes/arch/names.h"

namespace utracefs::probes::kernel {
namespace {

using Source = FetchArg::Source;
using Store = FetchArg::Store;

bool is_string(const FetchArg& arg) {
  return arg.store == Store::kString || arg.store == Store::kStringArray ||
         arg.source == Source::kComm || arg.source == Source::kText;
}

std::string type_text(const FetchArg& arg) {
  std::string text = is_string(arg) ? "string"
                     : arg.bit_width != 0
                         ? fmt::format("b{}@{}/{}", arg.bit_width, arg.bit_offset, arg.size * 8)
                         : fmt::format("u{}", arg.size * 8);
  if (arg.count > 1 || arg.store == Store::kStringArray) text += fmt::format("[{}]", arg.count);
  return text;
}

Result<std::string> source_text(const FetchArg& arg) {
  const auto number = static_cast<std::int64_t>(arg.number);
  const auto refusal = [&](std::string_view what) {
    return Error{EINVAL, fmt::format("The kernel's probes cannot fetch {}", what), Cause::kOther,
                 arg.origin + 1};
  };
  switch (arg.source) {
    case Source::kRegister:
      return fmt::format("%{}", kRegisterNames[static_cast<std::size_t>(arg.reg)]);
    case Source::kArgument:
      return fmt::format("$arg{}", arg.number);
    case Source::kReturnValue:
      return std::string("$retval");
    case Source::kImmediate:
      return fmt::format("\\{:#x}", arg.number);
    case Source::kSymbol:
      return number == 0 ? '@' + arg.text : fmt::format("@{}{:+}", arg.text, number);
    case Source::kFileOffset:
      return fmt::format("@+{}", number);
    case Source::kComm:
      return std::string("$comm");
    case Source::kText:
      return fmt::format("\\\"{}\"", arg.text);
    case Source::kExpression:
      return arg.text;
    case Source::kFaults:
      return std::string("\\0");
    case Source::kDuration:
      return refusal("$duration");
    case Source::kVector:
      return refusal("a floating-point register");
    default:
      return refusal("this value");
  }
}

Result<std::string> fetch_text(const FetchArg& arg) {
  Result<std::string> source = source_text(arg);
  UTRACEFS_TRY(source);
  std::vector<std::int64_t> offsets = arg.loads;
  const bool is_text_itself = arg.source == Source::kComm || arg.source == Source::kText ||
                              (arg.source == Source::kExpression && arg.store == Store::kString &&
                               arg.offset == 0 && offsets.empty());
  if (arg.store != Store::kValue && !is_text_itself) offsets.push_back(arg.offset);
  // The kernel's `@` includes the first load.
  const std::size_t first = source->starts_with('@') ? 1 : 0;
  std::string text = *std::move(source);
  for (std::size_t index = first; index < offsets.size(); ++index) {
    text = fmt::format("{:+}({})", offsets[index], text);
  }
  return text;
}

}  // namespace

DataShape DataShape::of(std::span<const FetchArg> args) {
  DataShape shape;
  for (const FetchArg& arg : args) {
    for (int item = 0; item < arg.count; ++item) {
      if (is_string(arg)) shape.strings.push_back(static_cast<std::uint16_t>(shape.fixed_size));
      shape.fixed_size += is_string(arg) ? sizeof(std::uint32_t) : arg.size;
    }
  }
  return shape;
}

void DataShape::copy(std::span<const std::uint8_t> record, std::size_t start,
                     std::vector<std::uint8_t>& data) const {
  const auto part = [record](std::size_t offset, std::size_t size) {
    const auto rest = record.subspan(std::min(offset, record.size()));
    return rest.first(std::min(size, rest.size()));
  };
  const auto fixed = part(start, fixed_size);
  data.assign(fixed.begin(), fixed.end());
  data.resize(fixed_size);
  for (const std::uint16_t slot : strings) {
    std::uint32_t location = 0;
    std::memcpy(&location, &data[slot], sizeof location);
    const auto text =
        part(location & 0xffff, std::min<std::size_t>(location >> 16, kMaxDataBytes - data.size()));
    location = static_cast<std::uint32_t>(text.size() << 16 | data.size());
    std::memcpy(&data[slot], &location, sizeof location);
    data.insert(data.end(), text.begin(), text.end());
    if (!text.empty()) data.back() = 0;
  }
}

std::string argument_name(std::size_t index) { return fmt::format("_{}", index); }

bool is_argument_name(std::string_view name) {
  return name.starts_with('_') && name.find_first_not_of("0123456789", 1) == name.npos;
}

Result<std::string> arguments_text(std::span<const FetchArg> args) {
  std::string text;
  for (std::size_t index = 0; index < args.size(); ++index) {
    const FetchArg& arg = args[index];
    if (arg.source == Source::kParameters) {
      text += " $arg*";
      continue;
    }
    const Result<std::string> fetch = fetch_text(arg);
    UTRACEFS_TRY(fetch);
    text += fmt::format(" {}={}", argument_name(index), *fetch);
    if (arg.typing != FetchArg::Typing::kOpen) text += ':' + type_text(arg);
  }
  return text;
}

std::string types_text(std::span<const FetchArg> args) {
  std::string text;
  for (const FetchArg& arg : args) text += ' ' + type_text(arg);
  return text;
}

}  // namespace utracefs::probes::kernel
