#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>

#include "fs/probe/probe_event.h"

namespace utracefs::fs {

/// What `error_log` names as the source of a probe's errors.
std::string_view log_source(Event::Kind kind);

/// One probe of a ProbeEvent. It is the cookie of its hits.
class ProbeDefinition final : public Definition {
 public:
  explicit ProbeDefinition(const ProbeCommand& command)
      : ProbeDefinition(command, command.location.text()) {}

  ProbeEvent& probe_event() const { return static_cast<ProbeEvent&>(event()); }
  std::string text() const override { return text_; }
  bool matches(std::span<const std::string_view> words) const override;
  void on_removal() override;

  /// Its location and arguments, which no two probes of an event share.
  std::string_view identity() const;
  /// The location, as it is listed.
  std::string_view location() const;

  /// The definition as a probe's, or null.
  static ProbeDefinition* of(Definition* definition) {
    // A dynamic_cast would be a tenth of the time of a bulk disable.
    const bool is_one = definition != nullptr && typeid(*definition) == typeid(ProbeDefinition);
    return is_one ? static_cast<ProbeDefinition*>(definition) : nullptr;
  }

  probes::ProbeId probe{};
  /// Hits while its event was active. Under the DrainLock.
  std::uint64_t hits = 0;
  /// Where a uprobe is.
  std::pair<probes::FileId, std::uint64_t> file_location;
  /// Its reference counter, shared by the uprobes of one instruction until they are removed. Null
  /// until some uprobe has had one.
  std::shared_ptr<const std::uint64_t> counter_offset;
  /// What the engine has been told of it. On the strand.
  struct Arming {
    enum class State : std::uint8_t { kDisarmed, kArming, kArmed };

    State state = State::kDisarmed;
    bool captures_stack = false;
    std::uint32_t waiters = 0;  ///< Writers that wait for it to be armed.
    std::uint32_t disarmings = 0;
  } arming;

 private:
  ProbeDefinition(const ProbeCommand& command, std::string_view location);

  std::uint16_t location_size_;
  std::string text_;
};

}  // namespace utracefs::fs
