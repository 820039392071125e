#pragma once

#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// Raises and lowers a program's 16-bit counters, once for each site; see FileLocation.
///
/// Which one a site has raised is noted in the agent's memory, for a later engine to lower.
class Counters {
 public:
  Counters(const RemoteMemory& memory, RemoteAddress notes) : memory_(memory), notes_(notes) {}

  /// `index` and `site` are the site's number and address in the process.
  void raise(std::uint32_t index, RemoteAddress site, RemoteAddress counter) const {
    note(index, static_cast<std::int32_t>(counter - site));
    add(counter, 1);
  }

  /// Does nothing if the site has raised none.
  void lower(std::uint32_t index, RemoteAddress site) const {
    const auto distance = memory_.load<std::int32_t>(note_of(index));
    if (!distance || *distance == 0) return;
    add(site + static_cast<std::uint64_t>(std::int64_t{*distance}), -1);
    forget(index);
  }

  /// For a counter that has gone with its module.
  void forget(std::uint32_t index) const { note(index, 0); }

 private:
  RemoteAddress note_of(std::uint32_t index) const { return notes_ + index * sizeof(std::int32_t); }
  void note(std::uint32_t index, std::int32_t distance) const {
    static_cast<void>(memory_.store(note_of(index), distance));
  }
  void add(RemoteAddress counter, int step) const {
    const auto value = memory_.load<std::int16_t>(counter);
    if (!value || *value + step < 0) return;
    static_cast<void>(memory_.store(counter, static_cast<std::int16_t>(*value + step)));
  }

  const RemoteMemory& memory_;
  RemoteAddress notes_;
};

}  // namespace utracefs::probes
