#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "fs/probe/probe_event.h"

namespace utracefs::fs {

/// What `error_log` names as the source of a probe's errors.
std::string_view log_source(Event::Kind kind);

/// One probe of a ProbeEvent. It is the cookie of its hits.
class ProbeDefinition final : public Definition {
 public:
  explicit ProbeDefinition(const ProbeCommand& command);

  ProbeEvent& probe_event() const { return static_cast<ProbeEvent&>(event()); }
  std::string text() const override { return text_; }
  bool matches(std::span<const std::string_view> words) const override;
  void on_removal() override;

  /// Its place and arguments, which no two probes of an event share.
  std::string_view identity() const;
  /// The place, as it is listed.
  std::string_view place() const;

  /// Hits while its event was active. Under the Tracer's lock.
  std::uint64_t hits = 0;
  /// Where a uprobe is.
  std::pair<probes::FileId, std::uint64_t> file_place;
  /// Its reference counter, shared by the uprobes of one place until they are removed. Null until
  /// some uprobe has had one.
  std::shared_ptr<const std::uint64_t> counter_offset;

 private:
  std::string text_;
  std::uint16_t place_size_;
};

}  // namespace utracefs::fs
