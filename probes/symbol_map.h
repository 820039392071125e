#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/address.h"

namespace utracefs::probes {

struct SymbolInfo {
  GlobalAddress address;
  std::uint64_t size = 0;
  char type = 'T';          ///< As nm prints it.
  std::string_view name;    ///< Untrusted text. Like `module`, it is for use at once.
  std::string_view module;  ///< A library's name without `.so*`; empty for an executable.
};

class DebugSource;

/// A module of the SymbolMap, with the way to its debug information.
struct ModuleSource {
  std::string module;  ///< As in SymbolLocation.
  bool is_executable = false;
  std::shared_ptr<DebugSource> source;
};

/// One address space for the modules of all targets, as /proc/kallsyms is for the kernel.
///
/// A module sits where the first process to map it has it, unless that place is taken. It stays
/// after its processes have gone if a hit referred to it. Safe to use from any thread.
class SymbolMap {
 public:
  /// The symbol that covers `address`.
  virtual std::optional<SymbolInfo> find(GlobalAddress address) const = 0;
  /// The first symbol called `name`.
  virtual std::optional<GlobalAddress> address_of(std::string_view name) const = 0;
  /// Visits the symbols of executables, then those of libraries, each module's in address order.
  /// The first executable's start with `_text`, at the module's lowest address.
  virtual void for_each(const std::function<void(const SymbolInfo&)>& visit) const = 0;
  /// In the same order.
  virtual std::vector<ModuleSource> sources() const { return {}; }

 protected:
  ~SymbolMap() = default;
};

}  // namespace utracefs::probes
