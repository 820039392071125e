#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "probes/base/result.h"

namespace utracefs::fs {

/// In the order in which an empty `trigger` file offers them.
enum class TriggerKind : std::uint8_t {
  kTraceOn,
  kTraceOff,
  kSnapshot,
  kStackTrace,
  kEnableEvent,
  kDisableEvent,
  kEnableHist,
  kDisableHist,
  kHist,
};

std::string_view trigger_name(TriggerKind kind);
/// Every kind's name, each after a space.
std::string trigger_names();
/// Whether it is written `NAME:GROUP:EVENT`.
bool has_target(TriggerKind kind);

/// `[!]NAME[:GROUP:EVENT][:COUNT] [if FILTER]`, or `[!]hist:PARAMETERS`. It points into the text.
struct TriggerCommand {
  static constexpr std::uint64_t kUnlimited = ~std::uint64_t{0};

  TriggerKind kind = TriggerKind::kTraceOn;
  bool removes = false;
  std::string_view group;
  std::string_view event;
  std::uint64_t count = kUnlimited;
  std::optional<std::string_view> filter;
  std::string_view hist_parameters;
};

/// `text` has no trailing space. Every error is EINVAL, and as on Linux has no message.
Result<TriggerCommand> parse_trigger_command(std::string_view text);

}  // namespace utracefs::fs
