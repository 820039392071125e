#pragma once

#include "probes/engine/modules/global_symbols.h"
#include "probes/engine/process/process.h"

namespace utracefs::probes {

/// A Binary in one target.
struct Module {
  std::shared_ptr<Binary> binary;
  std::shared_ptr<Placement> placement;
  std::uint64_t bias = 0;
  Range<RemoteAddress> range;
  RemoteAddress dynamic_section;
  std::string alias;  ///< The base name that it was run or loaded by.
  bool executable = false;
  bool relocated = true;
  /// The Loader::serial at which it was loaded, if the loader was then waiting for us.
  std::optional<std::uint32_t> caught_at;

  const Image& image() const { return *binary->image; }
  RemoteAddress remote(ImageAddress address) const { return {address.value + bias}; }
  ImageAddress local(RemoteAddress address) const { return {address.value - bias}; }
  GlobalAddress global(ImageAddress address) const { return {address.value + placement->bias}; }
  /// Whether `name` is one of its names, with or without `.so*`.
  bool is_called(std::string_view name) const;
  /// `module:symbol+0xoffset`.
  std::string describe(ImageAddress address) const;
};

/// One entry of the loader's lists.
struct LoadedFile {
  MapEntry mapping;  ///< The one that holds its dynamic section.
  std::uint64_t bias = 0;
  RemoteAddress dynamic_section;
  std::string alias;
  bool executable = false;
  bool from_start = false;  ///< It comes before the loader itself, so it is never unloaded.
};

inline Error loader_is_busy() {
  return {EBUSY, "the process is unloading a library", Cause::kTryAgain};
}

/// The files that the loader has loaded, in its order, without the agent. Fails with kTryAgain
/// while some are being unloaded.
Result<std::vector<LoadedFile>> list_loaded_files(const Process& process,
                                                  const agent::AgentInfo& info,
                                                  const std::vector<MapEntry>& map);

}  // namespace utracefs::probes
